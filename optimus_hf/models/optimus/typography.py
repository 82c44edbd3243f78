"""Curly apostrophes, emoji and other scripts, which a byte-level tokenizer cuts into pieces that mean nothing alone."""

from typing import Any

_CONTRACTIONS = ("'s", "'t", "'re", "'m", "'ve", "'ll", "'d")


def typography_of(tokenizer: Any) -> dict[str, Any]:
    """`OptimusConfig.typography`, for a decoder's tokenizer."""
    texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    plain, curly = (
        tokenizer([each.replace("'", mark) for each in _CONTRACTIONS], add_special_tokens=False)["input_ids"]
        for mark in "'’"
    )
    return {
        "fixed": [token for token, text in enumerate(texts) if not text.isascii()],
        "curly": [[*one, *other] for one, other in zip(plain, curly, strict=True) if len(one) == 1],
    }


class Typography:
    """
    Args:
        fixed: the tokens that hold all or part of a character outside ASCII.
        curly: for each contraction, its token, and then its tokens with a curly apostrophe.
    """

    def __init__(self, fixed: Any = (), curly: Any = ()) -> None:
        self._fixed, self._curly = frozenset(fixed), {plain: tokens for plain, *tokens in curly}

    def straightened(self, tokens: list[int]) -> list[int]:
        tokens = list(tokens)
        for place in reversed(range(len(tokens))):
            for plain, curly in self._curly.items() if tokens[place] in self._fixed else ():
                if tokens[place : place + len(curly)] == curly:
                    tokens[place : place + len(curly)] = [plain]
        return tokens

    def curled_like(self, tokens: list[int], source: list[int]) -> list[int]:
        """With curly apostrophes again, if `source` has any. A contraction that it types straight stays so."""
        if self.straightened(source) == source:
            return tokens
        return [piece for token in tokens for piece in (token not in source and self._curly.get(token)) or [token]]

    def allows(self, tokens: list[int], start: int, stop: int, new: tuple[int, ...]) -> bool:
        """Whether putting `new` between `start` and `stop` leaves every such character whole, and writes none."""
        is_inside = start < len(tokens) and self._fixed.issuperset(tokens[max(start - 1, 0) : start + 1])
        return not is_inside and self._fixed.isdisjoint([*tokens[start:stop], *new])
