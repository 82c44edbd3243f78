import ast
import inspect
from pathlib import Path

import optimus_hf
import optimus_hf.tasks

PACKAGE = Path(optimus_hf.__file__).parent
# A part imports only from parts on earlier lines.
ORDER = [
    ["checks", "cpu"],
    ["saving"],
    ["latent"],
    ["models"],
    ["data"],
    ["space"],
    ["evaluation"],
    ["training", "plots", "integrations"],
    ["tasks", "exporting"],
    ["demo"],
    ["cli"],
]
RANK = {part: rank for rank, parts in enumerate(ORDER) for part in parts}


def test_parts_import_only_from_below():
    crossings = []
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if parts[0] in RANK and isinstance(node, ast.ImportFrom) and node.level == len(parts):
                crossings.append((parts[0], node.module.split(".")[0]))
    assert {source for source, _ in crossings} == RANK.keys() - {"checks", "cpu", "saving"}
    assert [(source, target) for source, target in crossings if RANK[target] >= RANK[source]] == []


def test_every_public_name_has_a_docstring():
    public = [(name, getattr(module, name)) for module in (optimus_hf, optimus_hf.tasks) for name in module.__all__]
    for name, value in public:
        assert value.__doc__, name
        for member, function in inspect.getmembers(value, callable) if inspect.isclass(value) else ():
            if not member.startswith("_") and getattr(function, "__module__", "").startswith("optimus_hf"):
                assert inspect.getdoc(function), f"{name}.{member}"
