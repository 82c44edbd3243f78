"""What each tab shows: an action's answer as HTML, with its changed words marked."""

from itertools import pairwise

from . import markup
from .actions import Actions, paragraphs

OWN_EXAMPLES = "from my examples"
_MARKS = "Changed words are marked, and … stands for lost ones."


def edit(actions: Actions, text: str, name: str, without: str, having: str, strength: float) -> str:
    if name == OWN_EXAMPLES:
        written = actions.edit(text, without, having, strength)
    else:
        written = actions.edit_by_name(text, name, strength)
    same = "Nothing changed. The text may be that way already; if not, raise the strength."
    return _rewritten("edited", text, written, same, _MARKS)


def reconstruct(actions: Actions, text: str, refine: bool) -> str:
    written = actions.reconstruct(text, refine)
    changed = f"The text came back changed. {_MARKS}" + " Refine may bring it back exactly." * (not refine)
    return _rewritten("reconstruction", text, written, "The text came back exactly.", changed)


def analogy(actions: Actions, a: str, b: str, c: str) -> str:
    written, c = actions.analogy(a, b, c), actions.line("C", c)
    said = "C came back unchanged." if written == c else "The words that differ from C are marked."
    body = markup.listing([(c, written)]) + markup.note(said)
    return markup.result("analogy", body, written, ["a", "b", "c", "result"], [[a, b, c, written]])


def vary(actions: Actions, text: str, count: int, seed: int | None) -> str:
    written, source = actions.vary(text, count, seed), " ".join(paragraphs(text))
    if not written:
        return markup.note("The model found no variation that keeps the meaning. Try another seed, or other words.")
    pairs = [(source, variation) for variation in written.split("\n")]
    fewer = f"The model found only {len(pairs)} of the {count} variations that you asked for. " * (len(pairs) < count)
    body = markup.listing(pairs) + markup.note(fewer + _MARKS)
    return markup.result("variations", body, written, ["text", "variation"], pairs)


def interpolate(actions: Actions, a: str, b: str, steps: int, method: str, position: float) -> str:
    """The path and the slider's sentence are one result, so that they cannot be of different ends."""
    here, written = actions.blend(a, b, position, steps, method), actions.interpolate(a, b, steps, method)
    path, start, end = written.split("\n"), actions.line("From", a), actions.line("To", b)
    said = "Each step marks the words that differ from the step before."
    if (path[0], path[-1]) != (start, end):
        said += " An end came back changed; a gradual path keeps both."
    body = (
        markup.position(start, here)
        + markup.listing(pairwise([start, *path]), round(position * (steps - 1)))
        + markup.note(said)
    )
    shown = markup.result("path", body, written, ["step", "text"], enumerate(path, 1))
    return markup.while_asked([a, b, steps, method], shown)


def sample(actions: Actions, count: int, seed: int | None) -> str:
    written = actions.sample(count, seed)
    lines = written.split("\n")
    if not actions.forms:
        body = markup.listing(zip(lines, lines, strict=True))
        return markup.result("samples", body, written, ["text"], zip(lines))
    rows = [line.split("\t") for line in lines]
    body = markup.table(actions.forms, (zip(row, row, strict=True) for row in rows))
    return markup.result("samples", body, written, actions.forms, rows)


def conjugate(actions: Actions, words: str, source: str) -> str:
    written, given = actions.conjugate(words, source), actions.words(words)
    rows = [line.split("\t") for line in written.split("\n")]
    cells = [[(word, form) for form in row] for word, row in zip(given, rows, strict=True)]
    body = markup.table(actions.forms, cells) + markup.note("The forms that differ from your word are marked.")
    return markup.result("forms", body, written, actions.forms, rows)


def search(actions: Actions, query: str, text: str) -> str:
    found = actions.search(query, text)
    header, rows = ["text", "cosine"], [(sentence, f"{cosine:.2f}") for sentence, cosine in found]
    body = markup.table(header, (zip(row, row, strict=True) for row in rows))
    body += markup.note("The nearest comes first. A cosine of 1 means the same vector.")
    copied = "\n".join(sentence for sentence, _ in found)
    return markup.result("search", body, copied, header, [(sentence, round(cosine, 4)) for sentence, cosine in found])


def draw_map(actions: Actions, text: str) -> str:
    points = actions.map(text)
    rows = [(p["sentence"], round(p["x"], 4), round(p["y"], 4), points[p["nearest"][0]]["sentence"]) for p in points]
    said = "The map shows two principal components, with crowded points moved apart. Cosines use every dimension."
    copied = "\n".join("\t".join(map(str, row)) for row in rows)
    return markup.result("map", markup.plot(points) + markup.note(said), copied, ["text", "x", "y", "nearest"], rows)


def _rewritten(name: str, text: str, written: str, if_same: str, if_changed: str) -> str:
    pairs = list(zip(paragraphs(text), written.split("\n"), strict=True))
    said = if_same if all(source == result for source, result in pairs) else if_changed
    return markup.result(name, markup.listing(pairs) + markup.note(said), written, ["text", name], pairs)
