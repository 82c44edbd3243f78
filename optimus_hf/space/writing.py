"""Latents -> sentences in batches, with the result that one call of `generate` on all of them would have."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList, PrefixConstrainedLogitsProcessor

from ..checks import GENERATION_CHECKS
from ..latent.seeding import SampledByRow
from ..models.base import TextVAE
from ..models.modes import inference

Steering = Callable[[list[int]], LogitsProcessor]  # from a batch's row numbers

_WARPERS = ("temperature", "top_k", "top_p", "min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff")
_FRACTIONAL = ("temperature", "repetition_penalty")  # transformers refuses a whole number for these
_BY_ROW = ("inputs", "input_ids", "attention_mask", "position_ids")
_OWN_ENDINGS = ("stop_strings", "stopping_criteria", "eos_token_id")


class Writer:
    """`options` are the arguments of `generate`, which are checked at once."""

    def __init__(self, model: TextVAE, processor: Any, options: dict[str, Any]) -> None:
        self.model, self.processor = model, processor
        self.options = options = {name: value for name, value in options.items() if value is not None}
        for name, check in GENERATION_CHECKS.items():
            if name in options:
                check(name, options[name])
        options |= {name: float(options[name]) for name in _FRACTIONAL if name in options}
        if options.keys() & _WARPERS:
            options.setdefault("do_sample", True)
        if options.get("do_sample") and self.setting("top_k") is None:
            options["top_k"] = 0
        if self.setting("stop_strings"):
            options.setdefault("tokenizer", processor.tokenizer)
        options["return_dict_in_generate"] = False

    @property
    def takes_one_row(self) -> bool:
        """Whether transformers supports these options only for a batch of one."""
        return "streamer" in self.options

    @property
    def rows_for_each(self) -> int:
        """How many rows the decoder computes for one latent."""
        return max(self.setting("num_beams") or 1, self.setting("num_return_sequences") or 1)

    def write(
        self,
        latents: Tensor,
        batches: Iterable[list[int]],
        forms: Sequence[str],
        seeds: Sequence[int] | None,
        steering: Steering | None,
    ) -> tuple[list[str], list[bool]]:
        """The sentences, and whether each ended before the limit on its length. `batches` are in the rows' order."""
        sentences: list[str] = []
        ended: list[bool] = []
        by_row, has_own_ending = self._by_row(len(latents)), any(self.setting(name, False) for name in _OWN_ENDINGS)
        samples = self.setting("do_sample")
        with inference(self.model):
            for rows in batches:
                options = self.options | {name: values[rows] for name, values in by_row.items()}
                if forms:
                    options["condition_ids"] = [forms[row] for row in rows]
                self._number_rows(options, rows, steering)
                with SampledByRow([seeds[row] for row in rows]) if seeds and samples else nullcontext():
                    ids = self.model.generate(latents=latents[rows], **options)
                ended += ((ids[:, 1:] == self.processor.tokenizer.eos_token_id).any(1) | has_own_ending).tolist()
                sentences += self.processor.batch_decode(ids, skip_special_tokens=True)
        return sentences, ended

    def setting(self, name: str, or_the_models: bool = True) -> Any:
        configs = self.options.get("generation_config"), self.model.generation_config if or_the_models else None
        values = self.options.get(name), *(getattr(config, name, None) for config in configs)
        return next((value for value in values if value is not None), None)

    def _by_row(self, count: int) -> dict[str, Tensor]:
        """A prompt's tensors, with a row for each latent."""
        tensors = {name: torch.as_tensor(self.options[name]) for name in _BY_ROW if name in self.options}
        for name, values in tensors.items():
            if values.ndim != 2 or len(values) not in (1, count):
                raise ValueError(f"{name} has shape {list(values.shape)}. Pass a row for each latent, or just one.")
        return {name: values.to(self.model.device).expand(count, -1) for name, values in tensors.items()}

    def _number_rows(self, options: dict[str, Any], rows: list[int], steering: Steering | None) -> None:
        """Adds the logits processors that must know which of the caller's rows a batch holds."""
        ours = [] if steering is None else [steering(rows)]
        if allowed := options.pop("prefix_allowed_tokens_fn", None):
            each = self.rows_for_each
            ours.append(PrefixConstrainedLogitsProcessor(lambda place, ids: allowed(rows[place], ids), each))
        if ours:
            options["logits_processor"] = LogitsProcessorList([*ours, *options.get("logits_processor", ())])
