"""Which column holds the text, and which the labels."""

import logging
import re
from collections.abc import Sequence

from .rows import ReadOptions

logger = logging.getLogger(__name__)

Positions = tuple[int, int | None, int | None]  # the positions of the text, the label and the pair

TEXT_NAMES = ("text", "sentence", "sentences")
LABEL_NAMES = ("label", "labels")
EXAMPLE_NAMES = (
    *(("source", "target"), ("sources", "targets"), ("src", "tgt"), ("from", "to"), ("before", "after")),
    *(("input", "output"), ("original", "edited"), ("text", "edited"), ("text", "target"), ("sentence1", "sentence2")),
)

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_ROW_NUMBERS = re.compile(r"|#|id|idx|index|no\.?|unnamed: \d+", re.IGNORECASE)  # as the name of a column
_UNSPLIT = re.compile(r"^\w+[,;|]\S|[,;|]\w+$|\t")  # a label that is still attached to its text


def choose_columns(names: Sequence[str], options: ReadOptions, source: str | None = None) -> Positions:
    """Case and spaces around a name do not matter, and a lone column needs no particular name."""
    if options.examples:
        return _example_columns(names, options, source)
    texts = _matches(names, [options.text_column] if options.text_column else TEXT_NAMES)
    labels = _matches(names, [options.label_column] if options.label_column else LABEL_NAMES)
    if len(texts) > 1:
        raise ValueError(
            f"more than one of the columns {listed(names)} could be the text. Name one with --text-column."
        )
    if not texts and (len(names) != 1 or labels or options.text_column):
        raise no_text_column(names, options)
    if len(labels) > 1 or (options.label_column and not labels):
        raise ValueError(
            f"which of the columns {listed(names)} holds the labels is unclear. Name one with --label-column."
        )
    text, label = texts[0] if texts else 0, labels[0] if labels else None
    pairs = _matches(names, [options.pair_column]) if options.pair_column else [None]
    if len(pairs) != 1 or pairs == [text]:
        raise ValueError(f"the second text needs one column {options.pair_column!r} of its own, among {listed(names)}.")
    if source is not None:
        labelled = "no column of labels" if label is None else f"the labels in {listed([names[label]])}"
        logger.log(
            logging.DEBUG if texts else logging.WARNING,
            f"{source}: the text is in {listed([names[text]])}, with {labelled}. The columns: {listed(names)}.",
        )
    return text, label, pairs[0]


def names_the_text(cells: Sequence[str], options: ReadOptions) -> bool:
    if options.examples:
        return _named_examples(cells, options) is not None
    return bool(_matches(cells, [options.text_column] if options.text_column else TEXT_NAMES))


def heads_a_table(rows: Sequence[Sequence[str]], index: int, options: ReadOptions) -> bool:
    """Whether a row that has the text column's name is a header under a title, and not data such as "text,See you."."""
    names = rows[index]
    if _matches(names, [options.label_column] if options.label_column else LABEL_NAMES):
        return True
    column = _matches(names, [options.text_column] if options.text_column else TEXT_NAMES)[0]
    below = [row[column] for row in rows[index + 1 :] if len(row) > column and row[column].strip()]
    recurs = any(cell in below for row in rows[:index] for cell in row[column : column + 1])
    is_data = recurs or any(is_sentence(name) or _NUMBER.fullmatch(name.strip()) for name in names)
    return not is_data and (are_phrases(below) or are_phrases(["".join(row) for row in rows[:index]]))


def no_text_column(names: Sequence[str], options: ReadOptions) -> ValueError:
    if options.examples:
        source, target = options.text_column or "source", options.pair_column or "target"
        return ValueError(
            f"pairs need one column {source!r} and another {target!r}; the columns are {listed(names) or 'none'}. "
            "Name them with --source-column and --target-column or, if these are not names, add a header."
        )
    return ValueError(
        f"no column is called {options.text_column or TEXT_NAMES[0]!r}; the columns are {listed(names) or 'none'}. "
        "Name one with --text-column or, if these are not names, add a header that calls one 'text'."
    )


def headerless_columns(rows: Sequence[Sequence[str]]) -> Positions | None:
    """The columns of a table whose first row is plainly data: sentences, alone or beside their labels."""
    width = max(map(len, rows))
    if width == 1:
        unsplit = 2 * sum(bool(_UNSPLIT.search(row[0])) for row in rows) > len(rows)
        return (0, None, None) if is_sentence(rows[0][0]) and not unsplit else None
    pairs = [[cell.strip() for cell in row] for row in rows if len(row) == 2]
    if width > 2 or len(rows[0]) < 2 or 2 * len(pairs) <= len(rows):
        return None
    for text, label in ((1, 0), (0, 1)):
        texts, labels = [pair[text] for pair in pairs], [pair[label] for pair in pairs]
        are_labels = all(len(cell.split()) <= 1 for cell in labels) and len(set(labels)) <= max(2, 0.8 * len(labels))
        numbers = [bool(_NUMBER.fullmatch(cell)) for cell in labels]
        first_is_data = numbers[0] or labels[0] in labels[1:] or (is_sentence(texts[0]) and not any(numbers))
        if are_labels and first_is_data and not _NUMBER.fullmatch(texts[0]) and are_phrases(texts):
            return text, label, None
    return None


def is_sentence(cell: str) -> bool:
    """Whether it is too long or too punctuated to be a column's name."""
    return len(cell.split()) >= 5 or cell.rstrip(" \"'”’)").endswith((".", "!", "?", "…", "。"))


def are_phrases(cells: Sequence[str]) -> bool:
    return 2 * sum(" " in cell.strip() or is_sentence(cell) for cell in cells) >= max(1, len(cells))


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + ", …" * (len(names) > 20)


def _example_columns(names: Sequence[str], options: ReadOptions, source: str | None) -> Positions:
    """By their names or, in a table of two columns, from left to right."""
    if found := _named_examples(names, options):
        return found
    others = [index for index, name in enumerate(names) if not _ROW_NUMBERS.fullmatch(name.strip())]
    named = options.text_column or options.pair_column
    if len(others) != 2 or named or _matches(names, [options.label_column or LABEL_NAMES[0]]):
        raise no_text_column(names, options)
    if source is not None:
        first, second = (listed([names[index]]) for index in others)
        logger.warning(f"{source}: the sources are read from the column {first}, and the targets from {second}.")
    return others[0], None, others[1]


def _named_examples(names: Sequence[str], options: ReadOptions) -> Positions | None:
    for source, target in EXAMPLE_NAMES:
        found = [_matches(names, [name]) for name in (options.text_column or source, options.pair_column or target)]
        if len(found[0]) == len(found[1]) == 1 and found[0] != found[1]:
            return found[0][0], None, found[1][0]
    return None


def _matches(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """For each wanted name, the columns spelt just so or, if none is, in another case."""
    found = []
    for name in wanted:
        exact = [index for index, cell in enumerate(names) if cell == name]
        found += exact or [i for i, cell in enumerate(names) if cell.strip().casefold() == name.strip().casefold()]
    return found
