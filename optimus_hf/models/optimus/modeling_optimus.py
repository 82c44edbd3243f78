"""Optimus: a stock encoder, a Gaussian latent, and a stock causal decoder that reads it."""

import os
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForCausalLM, GenerationConfig, PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from ...checks import check_number
from ...cpu.linear import fast_linears
from ...cpu.recompute import recomputing
from ...cpu.token_loss import logit_losses, token_losses
from ...latent.posterior import Posterior, WithWording
from ...latent.vectors import as_latents
from ...latent.wording import EMPTY, ROOM_TO_GROW, Wording, read_wording, with_blank, with_wording
from ...saving.sources import HUB_OPTIONS, hub_options_in
from ..base import TextVAE
from ..configuration import check_settings
from ..options import check_forward_options, check_gives_attentions
from ..sampled_softmax import SampledSoftmax
from ..vocabularies import check_ids, describe, record_tokenizers
from . import backbones
from .attention import LATENT_ATTENTION
from .configuration_optimus import NO_ADDITIONS, OptimusConfig, with_latent_size
from .cues import Cues
from .decoding import Decoding, cache_in, is_plain_greedy, plan_decoding, read_or_write
from .delta import check_can_save_delta, load_delta, save_delta
from .editing import Editing
from .editor import Editor, Prediction
from .injection import Injection, LatentMemory
from .pooling import pooled_features
from .processing_optimus import OptimusProcessor
from .rewriter import Rewriter
from .shortlist import Shortlist
from .trials import try_backbones


class OptimusForVAE(TextVAE):
    """The Optimus text VAE (Li et al., EMNLP 2020).

    Build one with `from_encoder_decoder_pretrained`, or open a saved one with `from_pretrained`. Its inputs come from
    `OptimusProcessor`.
    """

    config_class = OptimusConfig
    base_model_prefix = "optimus"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _check_delta, _save_delta = check_can_save_delta, save_delta

    def __init__(
        self, config: OptimusConfig, encoder: PreTrainedModel | None = None, decoder: PreTrainedModel | None = None
    ) -> None:
        super().__init__(config)
        encoder = encoder or AutoModel.from_config(config.encoder, **_encoder_options(config))
        self.encoder = backbones.prepare_encoder(encoder, config.pooling)
        self.decoder = decoder or AutoModelForCausalLM.from_config(config.decoder, **_decoder_options(config))
        config.encoder, config.decoder = self.encoder.config, self.decoder.config
        width: Any = self.get_input_embeddings().embedding_dim
        if config.wording_tokens and width != config.decoder.hidden_size:
            raise ValueError(
                "A wording needs a decoder with embeddings as wide as its layers. Set wording_tokens to 0."
            )
        self.posterior_head = self.new_posterior_head(config.encoder.hidden_size)
        # A module that is never used would crash distributed training, so none is built.
        self.to_memory = LatentMemory(config) if config.uses_memory else None
        self.to_embedding = nn.Linear(config.learned_size, width, bias=False) if config.uses_embedding else None
        self.editor = Editor(config) if config.wording_tokens else None
        self.rewriter = Rewriter(config) if config.rewrites else None
        self.cues = Cues(config) if config.rewrites else None
        self.embedder = _new_embedder(config) if config.embedder_vocabulary else None
        self._freeze_additions()
        self._editing = Editing()
        self.generation_config = GenerationConfig(use_cache=True, **backbones.boundary_ids(config.decoder))
        self._cache_options: dict[str, Any] = {}  # where its backbones' files are, for a delta and the path judge
        self.post_init()
        try_backbones(self.encoder, config.pooling, self.decoder, self.to_memory)

    @classmethod
    @torch.inference_mode(False)  # the backbones are tried with gradients
    def from_encoder_decoder_pretrained(
        cls,
        encoder: str | os.PathLike[str],
        decoder: str | os.PathLike[str],
        *,
        add_boundary_tokens: bool = False,
        dropout: float | None = None,
        dtype: torch.dtype = torch.float32,
        revision: backbones.Revision = None,
        token: str | bool | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        local_files_only: bool = False,
        **settings: Any,
    ) -> "OptimusForVAE":
        """Join two pretrained backbones with a new, untrained latent. The model is returned in evaluation mode.

        Args:
            encoder, decoder: Hub ids or folders, of any text model and any causal language model.
            add_boundary_tokens: add `<PAD>`, `<BOS>` and `<EOS>` to the decoder as the original does, instead of
                using the decoder's own start and end tokens. Give the processor the same value.
            dropout: replaces every dropout rate of both backbones.
            dtype: the type of the weights.
            revision, token, cache_dir, local_files_only: as in transformers, for both backbones. `revision` may be
                a pair: the encoder's and the decoder's.
            **settings: fields of `OptimusConfig`, such as `latent_size` and `injection`. For a model with a wording,
                give `wording_tokens` and `learned_size`, and no `latent_size`.
        """
        settings = with_latent_size(settings)
        check_settings(OptimusConfig, settings, derived=("encoder", "decoder", "backbones", *NO_ADDITIONS))
        cache: dict[str, Any] = {"cache_dir": cache_dir, "local_files_only": local_files_only}
        encoder_hub, decoder_hub = backbones.hub_options(revision, token=token, **cache)
        config = OptimusConfig(
            encoder=backbones.load_config("encoder", encoder, **encoder_hub),
            decoder=backbones.load_config("decoder", decoder, **decoder_hub),
            **settings,
        )
        if dropout is not None:
            check_number("dropout", dropout, 0, 1)
            backbones.set_dropout(config.encoder, dropout)
            backbones.set_dropout(config.decoder, dropout)
        if getattr(config.decoder, "activation_function", None) == "gelu_new":
            config.decoder.activation_function = "gelu_pytorch_tanh"  # the same function, as one kernel
        tokenizer = backbones.load_decoder_tokenizer(decoder, add_boundary_tokens, **decoder_hub)

        reader = backbones.load_model(
            "encoder", encoder, config.encoder, dtype, **_encoder_options(config), **encoder_hub
        )
        writer = backbones.load_decoder(
            decoder, config.decoder, tokenizer, dtype, **_decoder_options(config), **decoder_hub
        )
        config.backbones = {
            "encoder": backbones.describe_source(encoder, **encoder_hub),
            "decoder": backbones.describe_source(decoder, **decoder_hub),
        }
        config.tokenizers = {"decoder": describe(tokenizer)}
        with suppress(ValueError):  # an encoder can be saved without its tokenizer
            config.tokenizers["encoder"] = describe(backbones.load_tokenizer(encoder, **encoder_hub))
        model = cls(config, reader, writer)
        model._cache_options = cache
        for new in (model.posterior_head, model.to_memory, model.to_embedding, model.editor):
            if new is not None:
                new.to(dtype)
        return model.eval()

    @classmethod
    def _from_folder(cls, source: Any, *args: Any, **kwargs: Any) -> Any:
        loaded = super()._from_folder(source, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model._cache_options = {name: kwargs[name] for name in ("cache_dir", "local_files_only") if name in kwargs}
        model._freeze_additions()  # loading makes every weight trainable
        if source and not model.config.tokenizers:
            with suppress(OSError, ValueError):  # from before the record, it goes with the processor saved beside it
                record_tokenizers(model.config, OptimusProcessor.from_pretrained(source, **hub_options_in(kwargs)))
        return loaded

    @classmethod
    def _from_delta(cls, source: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        source, hub = os.fspath(source), {name: kwargs.pop(name) for name in HUB_OPTIONS if name in kwargs}
        config = deepcopy(kwargs.pop("config", None))
        if config is None:
            precision = {name: kwargs.pop(name) for name in ("dtype", "torch_dtype") if name in kwargs}
            config, kwargs = OptimusConfig.from_pretrained(source, return_unused_kwargs=True, **hub, **kwargs)
            kwargs |= precision
        config.delta = False
        weights = load_delta(source, config, hub)
        model, report = super(TextVAE, cls).from_pretrained(None, *args, config=config, state_dict=weights, **kwargs)
        model.generation_config = kwargs.get("generation_config") or GenerationConfig.from_pretrained(source, **hub)
        model.name_or_path = model.config.name_or_path = source
        return model, report

    def _freeze_additions(self) -> None:
        """No loss reaches these, and distributed training would wait for their gradients."""
        for part in filter(None, (self.rewriter, self.embedder)):
            part.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "OptimusForVAE":
        """As in torch, except that the rewriter and the embedder never train."""
        super().train(mode)
        self._freeze_additions()
        return self

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if module is self.posterior_head.linear:
            init.normal_(module.weight, std=self.config.initializer_range)
        elif isinstance(module, nn.Linear) and self.editor is not None and module in self.editor.children():
            init.normal_(module.weight, std=0.5 * module.in_features**-0.5)
            if module.bias is not None:
                init.zeros_(module.bias)
        elif isinstance(module, nn.Linear):
            init.normal_(module.weight, std=self.config.injection_initializer_range)
        else:
            super()._init_weights(module)

    @property
    def max_decoder_tokens(self) -> int:
        return backbones.max_positions(self.config.decoder) - self.config.position_offset

    def get_input_embeddings(self) -> nn.Module:
        return self.decoder.get_input_embeddings()

    def get_output_embeddings(self) -> nn.Module:
        """FSDP finds through this that the two are tied, and keeps them together."""
        return self.decoder.get_output_embeddings()

    def _resize_vocabulary(self, *args: Any, **kwargs: Any) -> nn.Module:
        return self.decoder.resize_token_embeddings(*args, **kwargs)

    def encode(
        self,
        encoder_input_ids: Tensor,
        encoder_attention_mask: Tensor | None = None,
        *,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        **_: Any,
    ) -> Posterior:
        """The posterior of each sentence. Call it as `model.encode(**batch)`.

        The decoder's inputs are read only for the wording, if the model has one. Without them it is blank.
        """
        config, learned = self.config, self._learned_posterior(encoder_input_ids, encoder_attention_mask)
        if not config.wording_tokens:
            return learned
        if input_ids is None:
            mean = with_blank(learned.mean, config.latent_size)
        else:
            mean = with_wording(learned.mean, _between_boundaries(input_ids, attention_mask), config.wording_tokens)
        return WithWording(mean, learned)

    def _learned_posterior(self, encoder_input_ids: Tensor, encoder_attention_mask: Tensor | None) -> Posterior:
        check_ids(self.config, "encoder", encoder_input_ids)
        _check_length("encoder", encoder_input_ids, backbones.max_positions(self.config.encoder))
        with self._encoder_checkpointing():
            features, _ = pooled_features(self.encoder, self.config.pooling, encoder_input_ids, encoder_attention_mask)
        return self.posterior_head(features)

    def _embed(self, **batch: Any) -> Tensor:
        ids, mask = batch["encoder_input_ids"], batch["encoder_attention_mask"]
        if self.embedder is None:
            return self._learned_posterior(ids, mask).mean
        known = ids < self.config.embedder_vocabulary  # the encoder may have gained tokens since
        return pooled_features(self.embedder, "mean", ids * known, mask * known)[0]

    def _encoder_checkpointing(self) -> AbstractContextManager[Any]:
        """An encoder that transformers' gradient checkpointing passes over, such as XLNet, follows the decoder."""
        if not self.training or self.encoder.supports_gradient_checkpointing:
            return nullcontext()
        switched_on = any(getattr(module, "gradient_checkpointing", False) for module in self.decoder.modules())
        return recomputing(self.encoder, lambda: None) if switched_on else nullcontext()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        encoder_input_ids: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        latents: Tensor | None = None,
        labels: Tensor | None = None,
        logits_to_keep: int = 0,
        *,
        _decoding: Decoding | None = None,
        _softmax: SampledSoftmax | None = None,
        _written: Tensor | None = None,
        **kwargs: Any,  # the cache among them: its keyword differs across the supported transformers releases
    ) -> Any:
        """Score sentences under `latents`, or under one posterior sample each, whose wording is blank.

        With `labels` (the decoder's ids, −100 at padding) it returns `loss`, `nll` and `kl`, and computes logits only
        where they are scored. Without them it returns the decoder's own output, with `logits` and its cache.
        """
        check_forward_options(kwargs, scores=labels is not None, logits_to_keep=logits_to_keep)
        check_gives_attentions(self.decoder, kwargs)
        kwargs = {name: value for name, value in kwargs.items() if value is not None}  # peft passes every stock name
        # Finding the scored positions waits for a GPU, so it comes before any work is queued there.
        scored = () if labels is None else (labels[:, 1:] != -100).nonzero(as_tuple=True)
        read = {"encoder_input_ids": encoder_input_ids, "encoder_attention_mask": encoder_attention_mask}
        posterior, z = self.posterior_and_latents(read, latents, len(input_ids))
        if labels is None:
            options = {"attention_mask": attention_mask, "logits_to_keep": logits_to_keep, **kwargs}
            (state := _decoding or Decoding(None)).drop_finished(input_ids, options)
            if state.injection is None or latents is not state.latents:  # a hook may steer z as the sentence is written
                state.keep(latents, self._inject(z, state.vocabulary))
            return self._predict(input_ids, position_ids, state, _written, options)

        # The last token predicts nothing, so it is not read.
        injection = self._inject(z)
        inputs = self._decoder_inputs(input_ids[:, :-1], _without_last(position_ids), injection)
        options = kwargs | {"attention_mask": _without_last(attention_mask), "use_cache": False}
        if "token_type_ids" in options:
            options["token_type_ids"] = _without_last(options["token_type_ids"])
        targets = labels[:, 1:]
        trains_editor = (
            self.training and self.editor is not None and posterior is not None and self._editing.has_drafts()
        )
        with fast_linears(self.decoder):
            decoded = self.decoder.base_model(**inputs, **options)
            head, hidden = backbones.vocabulary_head(self.decoder), decoded.last_hidden_state[scored]
            logits = head(hidden) if trains_editor or injection.draft is not None else None
            if _softmax is not None:
                if not isinstance(head, nn.Linear):
                    raise ValueError("sampled_softmax does not suit a decoder that scales its logits. Leave it at 0.")
                token_nll = _softmax.losses(head, hidden, targets[scored])
            elif logits is None:
                token_nll = token_losses(head, hidden, targets[scored], self.config.decoder.vocab_size)
            else:
                token_nll = logit_losses(logits, targets[scored])
        editing = None
        if logits is not None:
            ids, prediction = torch.where(labels == -100, input_ids, labels), Prediction(hidden, logits)
            if trains_editor:
                editing = self._editing.training_losses(self, ids, scored, prediction, token_nll)
            if injection.draft is not None:
                token_nll = self._editing.losses(self, injection.draft, ids, scored, prediction, token_nll)
        nll = token_nll.new_zeros(targets.shape).index_put(scored, token_nll).sum(1)
        states = {name: decoded.get(name) for name in ("hidden_states", "attentions")}
        return self.vae_output(nll, labels, posterior, z, read, editing=editing, **states)

    def prepare_inputs_for_generation(self, input_ids: Tensor, *args: Any, **kwargs: Any) -> Any:
        """The editor finds its place from all that a row has written, so it keeps no state for beams to reorder."""
        return super().prepare_inputs_for_generation(input_ids, *args, **kwargs) | {"_written": input_ids}

    def _predict(
        self, input_ids: Tensor, position_ids: Tensor | None, state: Decoding, written: Tensor | None, options: Any
    ) -> Any:
        inputs = self._decoder_inputs(state.select(input_ids), state.select(position_ids), state.injection)
        options["attention_mask"] = state.select(options["attention_mask"])
        injection = state.injection
        if injection.draft is not None and written is None and (cache := cache_in(options)) and cache.get_seq_length():
            raise ValueError(
                "A latent with a wording needs all the tokens so far. Leave the cache out, or use generate."
            )
        if injection.draft is None and injection.shortlist is None:
            with fast_linears(self.decoder):
                output = self.decoder(**inputs, **options)
        else:
            written = state.select(input_ids if written is None else written)
            output = self._predict_in_parts(injection, written, inputs | options)
        output.logits = state.restore(output.logits, len(input_ids))
        return output

    def _predict_in_parts(self, injection: Injection, written: Tensor, inputs: dict[str, Any]) -> Any:
        kept, shortlist = inputs.pop("logits_to_keep"), injection.shortlist
        with fast_linears(self.decoder):
            # Asking the whole decoder for its hidden states would leave hooks on it that cannot be pickled.
            output = dict(self.decoder.base_model(**inputs | {"return_dict": True}))
            hidden = output.pop("last_hidden_state")[:, -kept:]
            logits = (shortlist or backbones.vocabulary_head(self.decoder))(hidden)
        if injection.draft is not None:
            prediction = Prediction(hidden, logits, shortlist.tokens if shortlist else None)
            logits = self._editing.logits(self, injection.draft, written, prediction)
        return CausalLMOutputWithPast(logits=shortlist.spread(logits) if shortlist else logits, **output)

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        """transformers' `generate`, writing one sentence for each row of `latents` (`[n, latent]` or `[latent]`).

        A processor's batch in their place is reconstructed. Without a length, it writes up to `config.decode_length`
        tokens. Greedy search takes a sentence from its latent's wording, if that is unmoved, without the decoder.
        On a CPU, finished rows leave the decoder's batch. Pass `return_dict_in_generate=True` if a hook on the
        decoder needs every row at every token.
        """
        if self.editor is not None and kwargs.get("latents") is not None:
            latents = as_latents(kwargs["latents"], self.config.latent_size).to(self.device)
            kwargs["latents"] = self._editing.rewritten(self, latents)  # once, and not at every token
            if not args and len(latents) and self._is_stock() and is_plain_greedy(kwargs, self.generation_config):
                return read_or_write(self, self._write, kwargs)
        return self._write(*args, **kwargs)

    def _is_stock(self) -> bool:
        """Whether nothing can steer z, or change the logits, as a sentence is written."""
        return type(self).forward is OptimusForVAE.forward and not (self._forward_pre_hooks or self._forward_hooks)

    def _write(self, *args: Any, _vocabulary: Tensor | None = None, **kwargs: Any) -> Any:
        return super().generate(*args, **kwargs, **({} if args else plan_decoding(self, kwargs, _vocabulary)))

    def _inject(self, latents: Tensor, vocabulary: Tensor | None = None) -> Injection:
        learned, draft, shortlist = latents[:, : self.config.learned_size], None, None
        if self.editor is not None and (wording := self._wording(latents)) is not None:
            neighbours = self._editing.neighbours_in(self)
            draft = self.editor.draft(wording, neighbours)
            if vocabulary is not None:
                vocabulary = torch.cat([vocabulary, self.editor.reach(draft, neighbours)])
        if vocabulary is not None and type(head := backbones.vocabulary_head(self.decoder)) is nn.Linear:
            shortlist = Shortlist(head, vocabulary)
        return Injection(
            None if self.to_embedding is None else self.to_embedding(learned)[:, None],
            None if self.to_memory is None else self.to_memory(learned),
            draft,
            shortlist,
        )

    def _wording(self, latents: Tensor) -> Wording | None:
        if self.editor is None:
            return None
        latents = self._editing.rewritten(self, latents)
        wording = read_wording(latents, self.config.learned_size, self.config.decoder.vocab_size)
        return wording if wording.tokens.numel() else None

    def _decode_length(self, latents: Tensor) -> int:
        wording = self._wording(latents)
        return max(self.config.decode_length, 0 if wording is None else wording.tokens.shape[1] + ROOM_TO_GROW)

    def _decoder_inputs(self, input_ids: Tensor, position_ids: Tensor | None, injection: Injection) -> dict[str, Any]:
        check_ids(self.config, "decoder", input_ids)
        _check_length("decoder", input_ids, self.max_decoder_tokens)
        embeds = self.decoder.get_input_embeddings()(input_ids)
        if position_ids is None:
            position_ids = torch.arange(input_ids.shape[1], device=input_ids.device)[None]
        inputs: dict[str, Any] = {"position_ids": position_ids + self.config.position_offset}
        inputs["inputs_embeds"] = embeds if injection.embedding is None else embeds + injection.embedding
        if injection.memory is not None:
            if (current := self.decoder.config._attn_implementation) != LATENT_ATTENTION:
                raise ValueError(
                    f"The decoder's attention was switched to {current!r}, which would ignore the latent. "
                    f"Restore it with model.decoder.set_attn_implementation({LATENT_ATTENTION!r})."
                )
            inputs["latent_memory"] = injection.memory
        return inputs


def _encoder_options(config: OptimusConfig) -> dict[str, Any]:
    return backbones.pooler_options(config.encoder, config.pooling)


def _new_embedder(config: OptimusConfig) -> PreTrainedModel:
    own = deepcopy(config.encoder)
    own.vocab_size = config.embedder_vocabulary
    return backbones.prepare_encoder(AutoModel.from_config(own, **_encoder_options(config)), config.pooling)


def _decoder_options(config: OptimusConfig) -> dict[str, Any]:
    return {"attn_implementation": LATENT_ATTENTION} if config.uses_memory else {}


def _between_boundaries(input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
    """A batch's tokens with no start token, and with `EMPTY` for the end token and the padding."""
    tokens = input_ids[:, 1:-1]
    return tokens if attention_mask is None else tokens.masked_fill(attention_mask[:, 2:] == 0, EMPTY)


def _without_last(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor[:, :-1]


def _check_length(role: str, ids: Tensor, limit: int) -> None:
    if ids.shape[1] > limit:
        raise ValueError(f"The input has {ids.shape[1]} tokens, and the {role} takes {limit}. Split it into sentences.")
