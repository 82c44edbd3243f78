"""What both recurrent models do with a decoder: score sentences, and predict tokens for `generate`."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationConfig
from transformers import initialization as init
from transformers.generation.utils import ALL_CACHE_NAMES
from transformers.modeling_outputs import CausalLMOutput
from transformers.utils import can_return_tuple
from typing_extensions import Self

from ...cpu.token_loss import token_losses
from ..base import TextVAE
from ..configuration import check_settings
from ..options import check_forward_options, refuse_options
from ..sampled_softmax import SampledSoftmax
from ..vocabularies import check_ids
from .layers import RecurrentCache, RecurrentDecoder, State

MAX_DECODER_TOKENS = 100_000  # an LSTM has no limit of its own; this one refuses absurd requests


class RecurrentVAE(TextVAE):
    """Base class. A subclass provides `processor_class`, `decoder`, `encode` and `_start`."""

    processor_class: Any
    decoder: RecurrentDecoder
    _is_stateful = True  # the state cannot be rolled back, so transformers refuses assisted decoding
    _can_run_free = True
    _embedding_std = 0.1

    @classmethod
    def from_processor(cls, processor: Any, **settings: Any) -> Self:
        """An untrained model for the processor's tokens, in evaluation mode. `settings` are its configuration's."""
        if not isinstance(processor, cls.processor_class):
            raise ValueError(f"processor must be a {cls.processor_class.__name__}; got {type(processor).__name__}.")
        derived = processor._token_settings()
        check_settings(cls.config_class, settings, derived)
        return cls(cls.config_class(**derived, **settings)).eval()

    def post_init(self) -> None:
        """Set up generation, then initialise and tie the weights."""
        names = "bos_token_id", "eos_token_id", "pad_token_id"
        self.generation_config = GenerationConfig(use_cache=True, **{n: getattr(self.config, n) for n in names})
        super().post_init()

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Embedding):
            init.normal_(module.weight, std=self._embedding_std)
        elif isinstance(module, nn.Linear | nn.LSTM):  # torch's own defaults; transformers' suit deep networks
            bound = (module.hidden_size if isinstance(module, nn.LSTM) else module.in_features) ** -0.5
            for weights in module.parameters():
                init.uniform_(weights, -bound, bound)
        else:
            super()._init_weights(module)

    @property
    def max_decoder_tokens(self) -> int:
        return MAX_DECODER_TOKENS

    def get_input_embeddings(self) -> nn.Module:
        return self.decoder.embedding

    def _resize_vocabulary(
        self, size: int | None, pad_to_multiple_of: int | None = None, mean_resizing: bool = True
    ) -> nn.Module:
        decoder, config = self.decoder, self.config
        for part in (decoder, *([self.encoder] if config.reads_latent else [])):
            part.embedding = self._get_resized_embeddings(part.embedding, size, pad_to_multiple_of, mean_resizing)
        config.vocab_size = len(decoder.embedding.weight)
        decoder.head = self._get_resized_lm_head(decoder.head, config.vocab_size, mean_resizing=mean_resizing)
        config.vocabulary_hash = None  # `tokenizers` has taken over the record of the earlier tokens
        self.tie_weights()
        return decoder.embedding

    def _start(self, latents: Tensor, condition_ids: Tensor | None) -> tuple[Tensor | None, State | None]:
        """What the decoder reads beside every token, and its first state."""
        raise NotImplementedError

    def _masked(self, ids: Tensor, first: bool) -> Tensor:
        """The tokens as the decoder sees them. With `first`, they begin with the start token."""
        return ids

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        encoder_input_ids: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        latents: Tensor | None = None,
        labels: Tensor | None = None,
        condition_ids: Tensor | None = None,
        encoder_condition_ids: Tensor | None = None,
        logits_to_keep: int = 0,
        *,
        _softmax: SampledSoftmax | None = None,
        **options: Any,
    ) -> Any:
        """Score sentences, or a CVAE's words as the forms `condition_ids`, under `latents` or one posterior sample.

        With `labels` (−100 at padding) it returns `loss`, `nll` and `kl`. Without them it returns `logits`.
        """
        read = {"encoder_input_ids": encoder_input_ids, "encoder_attention_mask": encoder_attention_mask}
        read["encoder_condition_ids"] = condition_ids if encoder_condition_ids is None else encoder_condition_ids
        if read["encoder_condition_ids"] is not None and not self.config.conditions:
            raise ValueError("This model has no conditions: only a CVAE does. Leave condition_ids out.")
        check_forward_options(options, scores=labels is not None, logits_to_keep=logits_to_keep)
        refuse_options(options, "an LSTM has none", "output_attentions", "position_ids", "token_type_ids")
        check_ids(self.config, "decoder", input_ids)
        shows_states = options.get("output_hidden_states", self.config.output_hidden_states)
        posterior, latents = self.posterior_and_latents(read, latents, len(input_ids))
        context, state = self._start(latents, condition_ids)
        if input_ids.shape[1] > 1:
            lengths_of(input_ids, attention_mask)
        if labels is None:
            cache = next((value for value in options.values() if isinstance(value, RecurrentCache)), RecurrentCache())
            hidden, state = self.decoder(self._masked(input_ids, not cache.length), context, cache.state or state)
            cache.advance(state, input_ids.shape[1])
            logits = self.decoder.head(hidden[:, -logits_to_keep:])
            return CausalLMOutput(logits=logits, hidden_states=(hidden,) if shows_states else None)

        inputs, targets = input_ids[:, :-1], labels[:, 1:]
        if self.training and self.config.teacher_forcing < 1 and torch.rand(()) >= self.config.teacher_forcing:
            inputs = self._own_inputs(inputs, context, state)
        hidden, _ = self.decoder(self._masked(inputs, first=True), context, state)
        scored = (targets != -100).nonzero(as_tuple=True)
        losses = partial(token_losses, vocabulary=self.config.vocab_size) if _softmax is None else _softmax.losses
        token_nll = losses(self.decoder.head, hidden[scored], targets[scored])
        nll = token_nll.new_zeros(targets.shape).index_put(scored, token_nll).sum(1)
        return self.vae_output(nll, labels, posterior, latents, read, hidden_states=(hidden,) if shows_states else None)

    @torch.no_grad()
    def _own_inputs(self, inputs: Tensor, context: Tensor | None, state: State | None) -> Tensor:
        """What the decoder reads when it is fed its own likeliest tokens, with padding for an end token.

        No gradient passes through a choice, so these can then go through the LSTM in one call, as true tokens do.
        """
        config, dtype, tokens = self.config, self.decoder.head.weight.dtype, [inputs[:, :1]]
        state = state and (state[0].to(dtype), state[1].to(dtype))
        with torch.autocast(inputs.device.type, enabled=False):  # it would cache the weights' casts without gradients
            for _ in range(inputs.shape[1] - 1):
                hidden, state = self.decoder(tokens[-1], context, state)
                best = self.decoder.head(hidden).argmax(-1)
                tokens.append(best.masked_fill(best == config.eos_token_id, config.pad_token_id))
        return torch.cat(tokens, 1)

    def _prepare_cache_for_generation(self, generation_config: Any, model_kwargs: Any, *_: Any, **__: Any) -> None:
        name = ALL_CACHE_NAMES[0]  # it differs across the supported transformers releases
        if not isinstance(model_kwargs.get(name), RecurrentCache | None):
            raise ValueError("A recurrent model keeps a state, not keys and values. Leave the cache out.")
        if generation_config.use_cache is not False and model_kwargs.get(name) is None:
            model_kwargs[name] = RecurrentCache()


def lengths_of(ids: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return torch.full((len(ids),), ids.shape[1], device=ids.device)
    if (mask[:, 1:] > mask[:, :-1]).any():
        raise ValueError("An LSTM would read padding on the left as text. Pad on the right, or use rows of one length.")
    return mask.sum(1)
