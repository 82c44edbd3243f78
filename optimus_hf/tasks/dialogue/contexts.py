"""What counts as a context, and how the encoder and the decoder read one."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import torch
from torch import Tensor

from ...models.processing import MAX_CHARACTERS_PER_TOKEN
from ...models.sentences import as_sentences
from ...models.tokenizing import tokenize

MAX_TURNS = 10


def as_turns(context: Any, name: str = "The context") -> list[str]:
    """One string, or the earlier turns from first to last, as a list of turns."""
    try:
        turns = as_sentences(context)
    except ValueError as error:
        raise ValueError(f"{name} must be a string or a list of turns. {error}") from None
    if not turns:
        raise ValueError(f"{name} has no turns. Give it at least the one to reply to.")
    return turns[-MAX_TURNS:]


def as_contexts(contexts: Any) -> list[list[str]]:
    is_table = hasattr(contexts, "columns")  # a data frame iterates over the names of its columns
    if is_table or isinstance(contexts, str | bytes | Mapping | Set) or not isinstance(contexts, Iterable):
        raise ValueError(f"contexts must be a list, with one context in each place; got {type(contexts).__name__}.")
    return [as_turns(context, f"Context {number:,}") for number, context in enumerate(contexts, 1)]


def context_batch(processor: Any, contexts: Sequence[list[str]], max_tokens: int) -> dict[str, Tensor]:
    """The last `max_tokens` tokens of each context, with a separator after each turn.

    `context_ages` says how many turns before the last one each token was said, and is −1 at padding.
    """
    tokenizer, left = processor.encoder_tokenizer, processor.encoder_padding_side == "left"
    room = min(max_tokens, processor.max_length) - 1
    tails = [turn[-MAX_CHARACTERS_PER_TOKEN * room :] for turns in contexts for turn in turns]
    pieces = iter(tokenize(tokenizer, tails, add_special_tokens=False)["input_ids"])
    separator = tokenizer.eos_token_id if tokenizer.sep_token_id is None else tokenizer.sep_token_id
    if separator is None:
        raise ValueError("Dialogue needs an encoder whose tokenizer has a separator or an end token, to end each turn.")
    # T5 has no summary token, and a causal model may have only a start token.
    added = tokenize(tokenizer, "")["input_ids"]
    summary, rows = [(token, 0) for token in (added[1:] if left else added[:1]) if token != separator], []
    for turns in contexts:
        ages = reversed(range(len(turns)))
        kept = [(token, age) for age in ages for token in [*next(pieces), separator]][-room:]
        rows.append(kept + summary if left else summary + kept)
    width = max(map(len, rows))
    padding = [[(tokenizer.pad_token_id, -1)] * (width - len(row)) for row in rows]
    table = torch.tensor([pad + row if left else row + pad for row, pad in zip(rows, padding, strict=True)])
    return {"context_input_ids": table[..., 0].contiguous(), "context_ages": table[..., 1].contiguous()}


def context_latents(model: Any, processor: Any, contexts: Sequence[list[str]]) -> Tensor:
    """The mean latent of each context, computed as one batch."""
    batch = context_batch(processor, contexts, model.config.context_tokens)
    return model.encode_context(**{name: ids.to(model.device) for name, ids in batch.items()}).mean


def prompts(processor: Any, contexts: Sequence[list[str]], max_tokens: int, named: bool) -> list[list[int]]:
    """What the decoder reads before each reply: its start token, and the last turns, each on a line of its own.

    If they are `named`, the last is A's, and B's name follows it. A turn that does not fit whole is left out, unless
    it is the last.
    """
    tokenizer, room = processor.tokenizer, max_tokens - 1
    line_end, *names = tokenize(tokenizer, ["\n", "A:", "B:"], add_special_tokens=False)["input_ids"]
    line_end, names = line_end[-1:] or [tokenizer.bos_token_id], names if named else [[], []]
    pieces = iter(processor._pieces([turn[-MAX_CHARACTERS_PER_TOKEN * max_tokens :] for c in contexts for turn in c]))
    rows = []
    for turns in contexts:
        *earlier, kept = [names[age % 2] + next(pieces) + line_end for age in reversed(range(len(turns)))]
        kept += names[1]
        while earlier and len(earlier[-1]) + len(kept) <= room:
            kept = earlier.pop() + kept
        if len(kept) > room:
            name = names[0] if room > len(names[0] + line_end + names[1]) else []
            kept = name + kept[len(kept) - room + len(name) :]
        rows.append([tokenizer.bos_token_id, *kept])
    return rows
