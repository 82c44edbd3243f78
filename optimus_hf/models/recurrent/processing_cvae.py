"""Words and their conditions -> the inputs of `Seq2SeqCVAE`."""

from collections.abc import Iterable, Sequence
from typing import Any

from transformers import BatchEncoding, PreTrainedTokenizerBase

from ...checks import check_choice, check_integer
from ..forms import PAIRS, TENSES, as_table, check_conditions, folded
from ..inputs import Inputs
from ..processing import TextVAEProcessor
from ..sentences import as_sentences
from .vocabulary import letter_tokenizer

MAX_LETTERS = 64


class Seq2SeqCVAEProcessor(TextVAEProcessor):
    """Spells words in lower case. A letter outside its alphabet raises a `ValueError` that names it.

    Args:
        tokenizer: one token a letter, as `from_words` builds it.
        conditions: the names of a word's forms. A word given without one is taken for the first.
        max_length: the most letters a word may have, plus two.
    """

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, conditions: Sequence[str] = TENSES, max_length: int = MAX_LETTERS
    ) -> None:
        check_integer("max_length", max_length, 3)
        self.conditions, self.max_length = check_conditions(conditions), max_length
        super().__init__(tokenizer)

    @classmethod
    def from_words(
        cls, words: Iterable[str], conditions: Sequence[str] = TENSES, max_length: int = MAX_LETTERS
    ) -> "Seq2SeqCVAEProcessor":
        """A processor whose alphabet is the letters of `words`."""
        if not (texts := as_sentences(words)):
            raise ValueError("There are no words to build an alphabet from. Pass at least one.")
        return cls(letter_tokenizer(map(folded, texts)), conditions, max_length)

    @property
    def model_input_names(self) -> list[str]:
        """The keys of a batch that the model reads, the conditions among them."""
        return [*super().model_input_names, "condition_ids", "encoder_condition_ids"]

    def __call__(
        self,
        text: str | Iterable[str],
        return_tensors: str | None = None,
        padding: bool | str | None = None,
        *,
        condition: Any = None,
        target: str | Iterable[str] | None = None,
        target_condition: Any = None,
        **limits: Any,
    ) -> BatchEncoding:
        """A batch in which each word of `text` reconstructs itself or, given `target`, predicts that word.

        `condition` and `target_condition` are one name for all, or one each. The second defaults to the first.
        `limits` are `truncation` and `max_length`.
        """
        padding = return_tensors is not None if padding is None else padding
        words = Inputs.of(text, condition, self.conditions)
        batch = dict(super().__call__(words.texts, padding=padding, **limits))
        batch["condition_ids"] = batch["encoder_condition_ids"] = self._condition_ids(words)
        if target is not None:
            if len(targets := as_sentences(target)) != len(words):
                raise ValueError(f"Got {len(targets)} targets for {len(words)} words. Pass one each.")
            written = super().__call__(targets, padding=padding, **limits)
            batch |= {name: value for name, value in written.items() if not name.startswith("encoder_")}
            if target_condition is not None:
                batch["condition_ids"] = self._condition_ids(Inputs.of(targets, target_condition, self.conditions))
        elif target_condition is not None:
            raise ValueError("target_condition describes target. To convert a word, use LatentSpace.conjugate.")
        return BatchEncoding(batch, tensor_type=return_tensors)

    def examples(self, table: Iterable[Any], pairs: str = "self") -> list[dict[str, str]]:
        """A dataset for `VAETrainer`, from rows of forms: sequences in the order of `conditions`, or mappings by name.

        With `pairs="self"` each word reconstructs itself. With `"any"`, each form of a word predicts every form of it.
        """
        check_choice("pairs", pairs, PAIRS)
        return [
            {"text": word, "condition": condition, "target": target, "target_condition": target_condition}
            for row in as_table(table, self.conditions)
            for condition, word in zip(self.conditions, row, strict=True)
            for target_condition, target in zip(self.conditions, row, strict=True)
            if pairs == "any" or target_condition == condition
        ]

    def _token_settings(self) -> dict[str, Any]:
        return {**super()._token_settings(), "conditions": self.conditions}

    def _condition_ids(self, words: Inputs) -> list[int]:
        return [self.conditions.index(name) for name in words.conditions or ()]

    def _pieces(self, sentences: list[str]) -> list[list[int]]:
        alphabet = {token: index for token, index in self.tokenizer.get_vocab().items() if len(token) == 1}
        for word in sentences:
            if strangers := [letter for letter in folded(word) if letter not in alphabet]:
                raise ValueError(
                    f"{word[:40]!r} has the character {strangers[0]!r}, which is not in this model's alphabet "
                    f"({''.join(sorted(alphabet))[:100]!r}). Respell it, or train a model on words that have it."
                )
        return [[alphabet[letter] for letter in folded(word)] for word in sentences]
