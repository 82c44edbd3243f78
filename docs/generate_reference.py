"""Write the generated pages of docs/reference from the package's docstrings and argument parsers.

    python docs/generate_reference.py

Signatures and docstrings are read from the source, and whatever transformers defines is left out, so the pages are the
same under every supported version of Python and transformers.
"""

import argparse
import ast
import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import Field, fields
from functools import cache
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any

import optimus_hf
from optimus_hf import VAETrainingArguments, tasks
from optimus_hf.cli import COMMANDS

REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/generate_reference.py. Change the docstring or the parser, and run it again. -->"
# The heading for the names of each part of the package, in the order of the page.
SECTIONS = {
    "Using a model": ("space", "integrations", "demo"),
    "Training": ("training", "data"),
    "Evaluation and plots": ("evaluation", "plots"),
    "Exporting": ("exporting",),
    "Models and processors": ("models",),
    "Posteriors, priors and regularisers": ("latent",),
}
Row = tuple[str, ...]
_WIDTH = 110
_PUBLIC = {getattr(package, name): name for package in (optimus_hf, tasks) for name in package.__all__}


def pages() -> dict[Path, str]:
    return {
        REFERENCE / "api.md": _page("Python API", _api()),
        REFERENCE / "tasks.md": _page("Tasks API", _tasks()),
        REFERENCE / "commands.md": _page("Commands", _commands()),
    }


def _page(title: str, blocks: Iterator[str]) -> str:
    return "\n\n".join([f"# {title}", NOTICE, *filter(None, blocks)]) + "\n"


def _api() -> Iterator[str]:
    yield (
        "Every name in `optimus_hf.__all__`; the [tasks](tasks.md) have their own page. What a class inherits from "
        "transformers, torch or scikit-learn is documented there."
    )
    sections: dict[str, list[str]] = {heading: [] for heading in SECTIONS}
    heading_of = {part: heading for heading, parts in SECTIONS.items() for part in parts}
    for name in sorted(optimus_hf.__all__):
        sections[heading_of[getattr(optimus_hf, name).__module__.split(".")[1]]].append(name)
    yield _table(["topic", "names"], [[heading, ", ".join(map(_link, names))] for heading, names in sections.items()])
    shown_as: dict[ast.stmt, str] = {}
    for heading, names in sections.items():
        yield f"## {heading}"
        for name in names:
            yield from _entry(getattr(optimus_hf, name), "###", shown_as)


def _tasks() -> Iterator[str]:
    yield f"Every name in `optimus_hf.tasks.__all__`: {', '.join(map(_link, tasks.__all__))}."
    for name in tasks.__all__:
        if name in optimus_hf.__all__:
            yield f"## `{name}`\n\nThe same as {_link(name, 'api.md')} in `optimus_hf`."
        else:
            yield from _entry(getattr(tasks, name), "##", {})


def _link(name: str, page: str = "") -> str:
    return f"[`{name}`]({page}#{name.lower().replace('.', '')})"


def _entry(item: Any, level: str, shown_as: dict[ast.stmt, str]) -> Iterator[str]:
    """`shown_as` gathers the heading of each method that is on the page so far."""
    yield f"{level} `{item.__name__}`"
    if not inspect.isclass(item):
        yield _signature(item.__name__, _source(item), item.__module__)
        yield _prose(ast.get_docstring(_source(item)))
        return
    public = next((base for base in item.__mro__[1:] if base in _PUBLIC), None)
    # A private base class has no entry, so its members are shown with the first class that inherits them.
    owners = [base for base in item.__mro__ if _is_ours(base) and not (public and issubclass(public, base))]
    members: dict[str, list[tuple[Any, ast.stmt]]] = {}
    for owner in owners:
        for node in _source(owner).body:
            if name := _name_of(node):
                members.setdefault(name, []).append((owner, node))

    for owner, node in members.get("__init__", [])[:1]:
        assert isinstance(node, ast.FunctionDef)
        yield _signature(item.__name__, node, owner.__module__)
    yield _prose(ast.get_docstring(_source(item)))
    if public:
        yield f"It also has the members of {_link(public.__name__, '' if level == '###' else 'api.md')}."
    shown = {name: found for name, found in members.items() if not name.startswith("_") or name == "__call__"}
    attributes = [_field(*found[0]) for found in shown.values() if isinstance(found[0][1], ast.AnnAssign)]
    if rows := [row for row in attributes if row]:
        columns = 4 if any(row[3] for row in rows) else 3
        yield _table(["field", "type", "default", "meaning"][:columns], [row[:columns] for row in rows])

    undocumented, shared = [], []
    for name, found in shown.items():
        owner, node = found[0]
        if not isinstance(node, ast.FunctionDef):
            continue
        text = next(filter(None, (ast.get_docstring(each) for _, each in found if isinstance(each, type(node)))), None)
        signature = _signature(f"{item.__name__}.{name}", node, owner.__module__)
        if node in shown_as:
            shared.append(_link(shown_as[node]))
        elif text:
            shown_as[node] = f"{item.__name__}.{name}"
            yield f"{level}# `{item.__name__}.{name}`\n\n{signature}\n\n{_prose(text)}"
        else:
            undocumented.append(signature.split("\n", 1)[1].rpartition("\n")[0])
    if undocumented or shared:
        yield f"{level}# Other members of `{item.__name__}`"
        yield f"It shares {', '.join(shared)}." if shared else ""
        yield "\n".join(["```py", *undocumented, "```"]) if undocumented else ""


def _is_ours(item: Any) -> bool:
    return item.__module__.startswith("optimus_hf.")


@cache
def _definitions(module: str) -> dict[str, Any]:
    tree = ast.parse(Path(inspect.getfile(import_module(module))).read_bytes())
    return {_name_of(node): node for node in tree.body}


def _source(item: Any) -> Any:
    return _definitions(item.__module__)[item.__name__]


def _name_of(node: ast.stmt) -> str:
    if isinstance(node, ast.FunctionDef):
        hidden = any(re.search(r"overload$|\.setter$", ast.unparse(each)) for each in node.decorator_list)
        return "" if hidden else node.name
    if isinstance(node, ast.AnnAssign):
        return ast.unparse(node.target)
    return node.name if isinstance(node, ast.ClassDef) else ""


def _signature(name: str, node: ast.FunctionDef, module: str) -> str:
    """A `py` block: the tests run only those tagged `python`."""
    returns = "" if node.returns is None or node.name == "__init__" else f" -> {_type(node.returns)}"
    if any(ast.unparse(each).endswith("property") for each in node.decorator_list):
        return f"```py\n{name}{returns.replace(' ->', ':')}\n```"

    def parameter(arg: ast.arg, default: ast.expr | None = None, stars: str = "") -> str:
        annotation = f": {_type(arg.annotation)}" if arg.annotation else ""
        return stars + arg.arg + annotation + (f" = {_default(default, module)}" if default else "")

    args = node.args
    positional = [*args.posonlyargs, *args.args]
    defaults = [None] * (len(positional) - len(args.defaults)) + args.defaults
    parts = [parameter(*each) for each in zip(positional, defaults, strict=True) if each[0].arg not in ("self", "cls")]
    parts += [parameter(args.vararg, stars="*")] if args.vararg else ["*"] * bool(args.kwonlyargs)
    parts += [parameter(*each) for each in zip(args.kwonlyargs, args.kw_defaults, strict=True)]
    parts += [parameter(args.kwarg, stars="**")] if args.kwarg else []
    parts = [part for part in parts if not re.match(r"_\w", part)]  # private keywords
    parts = [part for part, after in zip(parts, [*parts[1:], "**"], strict=False) if (part, after[:2]) != ("*", "**")]
    line = f"{name}({', '.join(parts)}){returns}"
    if len(line) > _WIDTH:
        line = "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){returns}"])
    return f"```py\n{line}\n```"


def _type(node: ast.expr) -> str:
    return ast.unparse(node).strip("'")


def _default(node: ast.expr, module: str) -> str:
    """The value of a named constant, and otherwise the source."""
    value = vars(import_module(module)).get(node.id) if isinstance(node, ast.Name) else None
    return repr(value) if isinstance(value, int | float | str) else ast.unparse(node)


def _field(owner: Any, node: Any) -> list[str]:
    """An annotation with no value, outside a dataclass, only informs the type checker."""
    name = _name_of(node)
    field: Field[Any] | None = vars(owner).get("__dataclass_fields__", {}).get(name)
    if field is None and node.value is None:
        return []
    meaning = field.metadata.get("help", "") if field else ""
    default = repr(field.default) if field and meaning else node.value and _default(node.value, owner.__module__)
    meaning += _choices(field.metadata.get("choices") if field else None, " One of ", ".")
    return [f"`{name}`", f"`{_type(node.annotation)}`", f"`{default}`" if default else "", _escaped(meaning)]


def _prose(docstring: str | None) -> str:
    """Markdown, in which the entries under `Args:` and its like are a list, and other indented text is code."""
    blocks = []
    for block in re.split(r"\n\n+", docstring or ""):
        heading, _, body = block.partition("\n")
        if re.fullmatch(r"[A-Z]\w+:", heading):
            entries = [_escaped(" ".join(entry.split())) for entry in re.split(r"\n(?= {4}\S)", body)]
            named = [re.sub(r"^((?:[\\*]*\w+, )*[\\*]*\w+):", _as_code, entry) for entry in entries]
            blocks.append("\n".join([heading + "\n", *(f"- {entry}" for entry in named)]))
        elif block.startswith("    "):
            blocks.append(f"```text\n{inspect.cleandoc(chr(10) + block)}\n```")
        else:
            blocks.append(_escaped(block))
    return "\n\n".join(blocks)


def _as_code(names: re.Match[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[1].replace("\\", "").split(", ")) + ":"


def _escaped(text: str) -> str:
    """Outside backticks, `<` would open a tag and `*` an emphasis."""
    return re.sub(r"(`[^`]*`)|([<*$])", lambda found: found[1] or f"\\{found[2]}", text)


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _choices(choices: Any, before: str, after: str = "") -> str:
    return before + ", ".join(f"`{choice}`" for choice in choices) + after if choices else ""


def arguments(command: str) -> list[tuple[argparse._ArgumentGroup, list[argparse.Action]]]:
    """A command's arguments by group, less those that only transformers defines."""
    parser = argparse.ArgumentParser(add_help=False)
    import_module(f"optimus_hf.cli.{command}").add_arguments(parser)
    ours = {name for base in VAETrainingArguments.__mro__ if _is_ours(base) for name in inspect.get_annotations(base)}
    inherited = {field.name for field in fields(VAETrainingArguments)} - ours - {"output_dir"}
    groups = []
    for group in parser._action_groups:
        actions = group._group_actions
        if group.title == "training":
            actions = [action for action in actions if action.dest not in inherited]
            actions.sort(key=lambda action: (action.dest != "output_dir", action.dest))  # transformers sets the order
        groups.append((group, actions))
    return groups


def _commands() -> Iterator[str]:
    yield (
        "Each is run as `optimus-hf COMMAND`, or as `python -m optimus_hf COMMAND`. Every one takes `--help`, and "
        "`--json` to print its result as JSON. `optimus-hf --version` prints the version. Results go to standard "
        "output, and progress and warnings to standard error. The exit status is 2 for bad input, and 1 for a training "
        "run that failed or for a lack of memory."
    )
    yield _table(["command", "does"], [[_link(name), description] for name, description in COMMANDS.items()])
    rows = {name: [(group, _rows(actions)) for group, actions in arguments(name)] for name in COMMANDS}
    # A group that several commands have is given once, in its commonest form. A command then lists what it changes.
    counts = Counter(
        (group.title, group.description, tuple(table)) for each in rows.values() for group, table in each[2:]
    )
    shared: dict[str | None, tuple[str | None, tuple[Row, ...]]] = {}
    for (title, description, common), count in counts.most_common():
        if count > 1:
            shared.setdefault(title, (description, common))

    for name, ((_, positional), (_, optional), *groups) in rows.items():
        yield f"## `{name}`"
        yield re.sub(r"(?<=\w)$", ".", COMMANDS[name][0].upper() + COMMANDS[name][1:])
        own, links = positional + optional, []
        for group, table in groups:
            if group.title in shared:
                links.append(f"[{group.title}](#{str(group.title).replace(' ', '-')})")
                own += [row for row in table if row not in shared[group.title][1]]
        yield _table(["argument", "meaning"], own)
        for group, table in groups:
            if group.title not in shared:
                yield f"**{str(group.title).capitalize()}.** {group.description or ''}".rstrip()
                yield _table(["flag", "meaning"], table)
        if name == "train":
            yield "Every other field of transformers' `TrainingArguments` is a flag too, such as `--max-steps`."
        if links:
            yield f"Shared flags: {', '.join(links)}."
    yield "## Shared flags"
    for title, (description, table) in shared.items():
        yield f"### {str(title).capitalize()}"
        yield description or ""
        yield _table(["flag", "meaning"], table)


def _rows(actions: list[argparse.Action]) -> list[Row]:
    """A switch shares its row with its `--no-` form."""
    return [_argument(*same) for _, same in groupby(actions, lambda action: action.dest)]


def _argument(action: argparse.Action, *others: argparse.Action) -> Row:
    # HfArgumentParser also spells each flag with underscores.
    flags = [flag for each in (action, *others) for flag in each.option_strings if "_" not in flag]
    value = f" {action.metavar}" if flags and action.metavar else ""
    names = ", ".join(f"`{flag}{value}`" for flag in flags) or f"`{action.metavar or action.dest.upper()}`"
    text = action.help or ""
    if isinstance(action, argparse.BooleanOptionalAction):
        text = text.removesuffix(" (default: %(default)s)")  # which Python 3.10 appends
    notes = [_escaped(" ".join((text % vars(action)).split())), _choices(action.choices, "one of ")]
    notes.append("required" if flags and action.required else "")
    return names, "; ".join(note.rstrip(".") for note in notes if note)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8", newline="\n")
