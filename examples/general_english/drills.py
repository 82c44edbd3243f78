"""Rows with another verb or noun in the place of their own. Real text has too few of the rarer words' forms."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from lemminflect import getAllInflections

Row = dict[str, str]
Forms = tuple[str, ...]

_TAGS = {"VERB": ("VB", "VBZ", "VBD"), "NOUN": ("NN", "NNS")}
_SHOWN_BY = {"VERB": ("past", "present"), "NOUN": ("text", "plural")}  # two edits in which the word's form differs
_EDITS = ("text", "past", "present", "future", "negation", "affirmation", "plural", "singular")
_AUXILIARIES = {"be", "have", "do", "will", "can", "may", "shall"}
_LONGEST = 9  # words
_FLATTEN = 0.35  # a word is drawn by this power of its count
_WORD = re.compile(r"\b[a-z]+\b(?!')")


def drills(rows: list[Row], part: str, count: int, chance: random.Random) -> Iterator[Row]:
    """`count` rows. `part` is VERB or NOUN."""
    weights = _weights((row["text"] for row in rows), part)
    by_form = {form: forms for forms in sorted(weights, key=weights.__getitem__) for form in forms}
    frames = [(row, forms) for row in rows if (forms := _changing_word(row, part, by_form))]
    for new in chance.choices(list(weights), list(weights.values()), k=count):
        row, old = chance.choice(frames)
        yield _swapped(row, dict(zip(old, new, strict=True)))


def _weights(texts: Iterable[str], part: str) -> dict[Forms, float]:
    """Counted by the last form, since most verbs' other forms are nouns as well."""
    counts, found = Counter(word for text in texts for word in _WORD.findall(text)), {}
    for word in sorted(counts.keys() - _AUXILIARIES):
        table = getAllInflections(word, part)
        forms = tuple(table.get(tag, ("",))[0] for tag in _TAGS[part])
        if forms[0] == word != forms[-1] and all(map(str.isalpha, forms)) and counts[forms[-1]]:
            found[forms] = counts[forms[-1]] ** _FLATTEN
    return found


def _changing_word(row: Row, part: str, by_form: dict[str, Forms]) -> Forms | None:
    """The forms of the row's one such word, if they tell apart what each of its edits needs."""
    if len(row["text"].split()) > _LONGEST or not row.keys() >= {*_SHOWN_BY[part]}:
        return None
    one, other = (set(_WORD.findall(row[name])) for name in _SHOWN_BY[part])
    for word in sorted(one - other):
        forms = by_form.get(word, ())
        is_once = sum(each in forms for each in _WORD.findall(row["text"].lower())) == 1
        if is_once and len(set(forms)) == len(forms) and forms[-1] in one | other and set(forms) & (other - one):
            return forms
    return None


def _swapped(row: Row, swaps: dict[str, str]) -> Row:
    return {name: _WORD.sub(lambda word: swaps.get(word[0], word[0]), row[name]) for name in _EDITS if name in row}
