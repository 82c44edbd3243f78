"""What the page's controls do. Anyone who can reach the page can call these, so each checks its input first."""

from functools import lru_cache
from threading import Lock
from typing import Any

from matplotlib.figure import Figure

from ..checks import check_choice, check_flag, check_integer, check_number, check_seed
from ..latent.interpolation import interpolate
from ..models.inputs import Inputs
from ..models.sentences import as_sentences
from ..plots.sentence_map import plot_sentences
from ..space import PATH_METHODS, LatentSpace
from ..space.changes import marked

MAX_CHARACTERS = 400  # in a sentence
MAX_LINES = 40
MAX_STEPS = 21
MAX_SAMPLES = 20
MAX_STRENGTH = 3
POSITIONS = 100  # that the slider has beyond its first


class Actions:
    """One request uses the model at a time: several at once would only slow each other, and take more memory."""

    def __init__(self, space: LatentSpace) -> None:
        if space.conditions:
            raise ValueError("The page is for models of sentences. Try a CVAE with `optimus-hf conjugate` or `sample`.")
        self._space = LatentSpace(space.model, space.processor, space.batch_size, quiet=True)
        self._lock = Lock()
        self._path = lru_cache(32)(self._space.interpolate)  # the slider walks a path that took seconds to find

    def reconstruct(self, sentence: Any, refine: Any = False) -> str:
        sentence = _sentence("The sentence", sentence)
        check_flag("Refine", refine)
        with self._lock:
            return self._space.reconstruct([sentence], refine=refine)[0]

    def changes(self, sentence: Any, reconstruction: Any) -> str:
        sentence = _sentence("The sentence", sentence)
        if not isinstance(reconstruction, str) or len(reconstruction) > 10 * MAX_CHARACTERS:
            raise ValueError("That is not a reconstruction. Encode and decode the sentence first.")
        if reconstruction == sentence:
            return "None: the sentence came back exactly."
        return marked(sentence, reconstruction, "[", "]")

    def interpolate(self, a: Any, b: Any, steps: Any, method: Any = "gradual") -> str:
        a, b = _ends(a, b, steps, method)
        with self._lock:
            return _one_a_line(self._path(a, b, steps, method))

    def blend(self, a: Any, b: Any, position: Any, steps: Any = 7, method: Any = "gradual") -> str:
        a, b = _ends(a, b, steps, method)
        check_number("Position", position, 0, 1)
        with self._lock:
            if method == "gradual":
                return self._path(a, b, steps, method)[round(position * (steps - 1))]
            start, end = self._space.encode([a, b])
            point = interpolate(start, end, POSITIONS + 1, method)[round(position * POSITIONS)]
            return self._space._run.decode_near(Inputs([a, b]), point[None])[0]

    def analogy(self, a: Any, b: Any, c: Any) -> str:
        a, b, c = _sentence("A", a), _sentence("B", b), _sentence("C", c)
        with self._lock:
            return self._space.analogy(a, b, c)

    def edit(self, sentence: Any, without: Any, having: Any, strength: Any) -> str:
        sentence = _sentence("The sentence", sentence)
        examples = _lines("Without the attribute", without, 1), _lines("With the attribute", having, 1)
        check_number("Strength", strength, -MAX_STRENGTH, MAX_STRENGTH)
        with self._lock:
            return self._space.edit([sentence], self._space.direction(*examples), strength)[0]

    def sample(self, count: Any, seed: Any) -> str:
        check_integer("Sentences", count, 1, MAX_SAMPLES)
        if seed is not None:
            check_seed(seed)
        with self._lock:
            return _one_a_line(self._space.sample(count, seed))

    def map(self, text: Any) -> Figure:
        sentences = _lines("The map", text, 3)
        with self._lock:
            return plot_sentences(self._space.posterior(sentences).learned.mean, sentences)


def _ends(a: Any, b: Any, steps: Any, method: Any) -> tuple[str, str]:
    ends = _sentence("From", a), _sentence("To", b)
    check_integer("Steps", steps, 2, MAX_STEPS)
    check_choice("Method", method, PATH_METHODS)
    return ends


def _sentence(name: str, text: Any) -> str:
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"{name} is empty. Type a sentence.")
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{name} is too long: {len(text):,} characters, where this page takes {MAX_CHARACTERS}.")
    return as_sentences(" ".join(text.split()))[0]


def _lines(name: str, text: Any, fewest: int) -> list[str]:
    lines = [line for line in text.splitlines() if line.strip()] if isinstance(text, str) else []
    if not fewest <= len(lines) <= MAX_LINES:
        raise ValueError(f"{name} takes {fewest} to {MAX_LINES} sentences, one a line; got {len(lines):,}.")
    return [_sentence(f"{name}, sentence {number},", line) for number, line in enumerate(lines, 1)]


def _one_a_line(sentences: list[str]) -> str:
    return "\n".join(" ".join(sentence.splitlines()) for sentence in sentences)
