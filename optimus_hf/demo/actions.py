"""What the page's controls do, in plain text. Anyone who can reach the page can call these, so each checks first."""

from functools import cache, lru_cache
from threading import Lock
from typing import Any

from torch import Tensor

from ..checks import check_choice, check_flag, check_integer, check_number, check_seed
from ..models.card import public_name
from ..models.sentences import as_sentences
from ..saving.sources import ORIGINS
from ..space import PATH_METHODS, LatentSpace
from ..space.changes import marked
from .examples import PAIRS, WORDS
from .sentence_map import Point, points_of

MAX_CHARACTERS = 400  # in a sentence
MAX_TEXT = 1500  # characters, where a box takes paragraphs
MAX_LINES = 40
MAX_STEPS = 21
MAX_SAMPLES = 20
MAX_VARIATIONS = 10
MAX_STRENGTH = 3
POSITIONS = 100  # that the slider has beyond its first


class Actions:
    """One request uses the model at a time: several at once would only slow each other, and take more memory.

    Several results come one a line.
    """

    def __init__(self, space: LatentSpace) -> None:
        self._space = space._quietly()
        self._lock = Lock()
        self._path = lru_cache(32)(self._space.interpolate)  # the slider walks a path that took seconds to find
        self._learned = cache(lambda name: self._space.direction(*PAIRS[name]))
        source, _ = ORIGINS.get(space.model, (space.model.name_or_path, {}))
        self.model_name = public_name(str(source)) if source else f"an unsaved {type(space.model).__name__}"
        self.forms = space.conditions
        self.saved_edits = space.directions
        self.edits = self.saved_edits or list(PAIRS)
        self.unit = "word" if self.forms else "sentence"

    def example_words(self) -> list[str]:
        """Words to start a CVAE's page with: its own, if its alphabet is not that of ours."""
        try:
            self._space.encode(WORDS)
        except ValueError:
            return self._space.sample(len(WORDS), 0, condition=self.forms[0])
        return WORDS

    def edit_by_name(self, text: str, name: str, strength: float = 1.0) -> str:
        """Each line of the text, edited in one of the ways that the page offers, such as "past"."""
        texts = paragraphs(text)
        check_choice("The edit", name, self.edits)
        check_number("Strength", strength, -MAX_STRENGTH, MAX_STRENGTH)
        with self._lock:
            direction: str | Tensor = name if self.saved_edits else self._learned(name)
            return _one_a_line(self._space.edit(texts, direction, strength))

    def edit(self, sentence: str, without: str, having: str, strength: float = 1.0) -> str:
        """Each line of the text, moved as far as the examples having an attribute lie from those without it."""
        texts = paragraphs(sentence)
        examples = self.lines("Without the attribute", without), self.lines("With the attribute", having)
        check_number("Strength", strength, -MAX_STRENGTH, MAX_STRENGTH)
        with self._lock:
            return _one_a_line(self._space.edit(texts, self._space.direction(*examples), strength))

    def vary(self, text: str, count: int = 3, seed: int | None = 0) -> str:
        """The same meaning in other words: at most `count` variations, and perhaps none."""
        text = " ".join(paragraphs(text))
        check_integer("Variations", count, 1, MAX_VARIATIONS)
        _check_seed(seed)
        with self._lock:
            return _one_a_line(self._space.vary(text, count, seed=seed))

    def reconstruct(self, sentence: str, refine: bool = False) -> str:
        """Each line of the text, encoded and then decoded."""
        texts = paragraphs(sentence)
        check_flag("Refine", refine)
        with self._lock:
            return _one_a_line(self._space.reconstruct(texts, refine=refine))

    def changes(self, sentence: str, reconstruction: str) -> str:
        """The reconstruction, with its changed words in brackets."""
        sentence = "\n".join(paragraphs(sentence))
        if not isinstance(reconstruction, str) or len(reconstruction) > 3 * MAX_TEXT:
            raise ValueError("That is not a reconstruction. Encode and decode the sentence first.")
        if reconstruction == sentence:
            return "None: the sentence came back exactly."
        return marked(sentence, reconstruction, "[", "]")

    def interpolate(self, a: str, b: str, steps: int = 7, method: str = "gradual") -> str:
        """The path from a to b."""
        a, b = self._ends(a, b, steps, method)
        with self._lock:
            return _one_a_line(self._path(a, b, steps, method))

    def blend(self, a: str, b: str, position: float, steps: int = 7, method: str = "gradual") -> str:
        """What lies at a position from 0 to 1 on the path from a to b."""
        a, b = self._ends(a, b, steps, method)
        check_number("Position", position, 0, 1)
        if method != "gradual" and position * (steps - 1) % 1:  # a line has sentences between its steps too
            steps = POSITIONS + 1
        with self._lock:
            return self._path(a, b, steps, method)[round(position * (steps - 1))]

    def analogy(self, a: str, b: str, c: str) -> str:
        """a is to b as c is to the result."""
        a, b, c = self.line("A", a), self.line("B", b), self.line("C", c)
        with self._lock:
            return self._space.analogy(a, b, c)

    def sample(self, count: int = 8, seed: int | None = None) -> str:
        """New sentences from the prior. A CVAE writes each word in all its forms, with tabs between them."""
        check_integer(f"{self.unit.title()}s", count, 1, MAX_SAMPLES)
        _check_seed(seed)
        with self._lock:
            return _one_a_line(self._space.sample(count, seed))

    def conjugate(self, words: str, source: str) -> str:
        """Each word, read as the form `source`, in all the model's forms, with tabs between them."""
        given = self.words(words)
        check_choice("The form", source, self.forms)
        with self._lock:
            columns = [self._space.conjugate(given, source, form) for form in self.forms]
        return _one_a_line(["\t".join(row) for row in zip(*columns, strict=True)])

    def search(self, query: str, text: str) -> list[tuple[str, float]]:
        """The lines of the text, the nearest to the query first, each with its cosine."""
        query, sentences = self.line("The query", query), self.lines("The search", text)
        with self._lock:
            vectors = self._space.embed([query, *sentences])
        return sorted(zip(sentences, (vectors[1:] @ vectors[0]).tolist(), strict=True), key=lambda row: -row[1])

    def map(self, text: str) -> list[Point]:
        """Each line of the text, with its place in the unit square and the rows of its nearest neighbours."""
        sentences = self.lines("The map", text, 3)
        with self._lock:
            return points_of(self._space.embed(sentences), sentences)

    def line(self, name: str, text: Any) -> str:
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"{name} is empty. Type a {self.unit}.")
        _check_length(name, text, MAX_CHARACTERS)
        return as_sentences(text)[0]

    def lines(self, name: str, text: Any, fewest: int = 1) -> list[str]:
        lines = _filled_lines(text)
        if not fewest <= len(lines) <= MAX_LINES:
            raise ValueError(f"{name} takes {fewest} to {MAX_LINES} {self.unit}s, one a line; got {len(lines):,}.")
        return [self.line(f"{name}, {self.unit} {number},", line) for number, line in enumerate(lines, 1)]

    def words(self, text: Any) -> list[str]:
        words = text.replace(",", " ").split() if isinstance(text, str) else []
        if not 1 <= len(words) <= MAX_LINES:
            raise ValueError(f"Type 1 to {MAX_LINES} words, with spaces between them; got {len(words):,}.")
        return [self.line(f"Word {number}", word) for number, word in enumerate(words, 1)]

    def _ends(self, a: Any, b: Any, steps: Any, method: Any) -> tuple[str, str]:
        ends = self.line("From", a), self.line("To", b)
        check_integer("Steps", steps, 2, MAX_STEPS)
        check_choice("Method", method, PATH_METHODS)
        return ends


def paragraphs(text: Any) -> list[str]:
    """A box's lines, as the model reads them."""
    if not (lines := _filled_lines(text)):
        raise ValueError("The text is empty. Type something first.")
    _check_length("The text", text, MAX_TEXT)
    if len(lines) > MAX_LINES:
        raise ValueError(f"The text is too long: {len(lines):,} lines, where this page takes {MAX_LINES}.")
    return as_sentences(lines)


def _filled_lines(text: Any) -> list[str]:
    return [line for line in text.splitlines() if line.strip()] if isinstance(text, str) else []


def _check_length(name: str, text: str, most: int) -> None:
    if len(text) > most:
        raise ValueError(f"{name} is too long: {len(text):,} characters, where this page takes {most:,}.")


def _check_seed(seed: Any) -> None:
    if seed is not None:
        check_seed(seed)


def _one_a_line(sentences: list[str]) -> str:
    return "\n".join(" ".join(sentence.splitlines()) for sentence in sentences)
