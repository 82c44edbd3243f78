"""An Optimus VAE that also places contexts in its space, and the loss that trains it."""

from copy import copy, deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig
from transformers.utils import can_return_tuple

from ...checks import check_flag, check_format, check_integer, check_number, check_positive
from ...latent.posterior import Posterior
from ...models.optimus.configuration_optimus import NO_ADDITIONS, OptimusConfig
from ...models.optimus.injection import Injection
from ...models.optimus.modeling_optimus import OptimusForVAE
from ...models.optimus.pooling import pooled_features
from ...models.outputs import VAEOutput
from ...models.vocabularies import check_ids
from ...saving.parts import DIALOGUE_TYPE
from .fusion import matching_loss, space_fusion, style_fusion

DIALOGUE_FORMAT = 3
# What a new decoder is trained to read. A saved model goes on reading what it did.
LATEST = {"dialogue_format": DIALOGUE_FORMAT, "reads_context": True, "names_speakers": True}
_MATCHING_WEIGHT = 4.0
_NOISE = 0.1  # the deviation of what is added to a point between two latents


class DialogueConfig(OptimusConfig):
    """`OptimusConfig`, and:

    Args:
        context_layers: how many of the encoder's top layers have a copy of their own for contexts.
        context_tokens: how many of a context's last tokens are read.
        fusion_weight: the weight of the fusion term beside the reconstruction's nats a sentence.
        reads_context: whether the decoder reads the context's tokens too, and not only its latent.
        names_speakers: whether each turn that it reads starts with `A:` or `B:`.
        latent_scale: what a latent is multiplied by on its way into the decoder.
        has_style: whether the model was trained with styled sentences.
    """

    model_type = DIALOGUE_TYPE

    context_layers: int = 2
    context_tokens: int = 128
    fusion_weight: float = 2.0
    reads_context: bool = False
    names_speakers: bool = False
    latent_scale: float = 1.0
    has_style: bool = False
    dialogue_format: int = DIALOGUE_FORMAT

    def __post_init__(self, **kwargs: Any) -> None:
        check_format("dialogue_format", self.dialogue_format, DIALOGUE_FORMAT)
        super().__post_init__(**kwargs)
        check_integer("context_layers", self.context_layers, 1, self.encoder.num_hidden_layers)
        check_integer("context_tokens", self.context_tokens, 3)
        check_number("fusion_weight", self.fusion_weight, 0)
        check_flag("reads_context", self.reads_context)
        check_flag("names_speakers", self.names_speakers)
        check_positive("latent_scale", self.latent_scale)
        check_flag("has_style", self.has_style)


AutoConfig.register(DialogueConfig.model_type, DialogueConfig)  # tokenizers look their folder's model type up


class OptimusForDialogue(OptimusForVAE):
    """SpaceFusion (Gao et al., NAACL 2019) and StyleFusion (Gao et al., EMNLP 2019), as Optimus uses them."""

    config_class = DialogueConfig
    style_direction: Tensor

    def __init__(self, config: DialogueConfig, *backbones: Any) -> None:
        super().__init__(config, *backbones)
        self._stack = next(name for name, part in self.encoder.named_modules() if isinstance(part, nn.ModuleList))
        if len(self._layers) != config.encoder.num_hidden_layers:  # ALBERT runs one layer many times
            raise ValueError(
                f"Dialogue copies the encoder's top layers, and {config.encoder.model_type} has none apart."
            )
        self.context_layers = deepcopy(self._layers[-config.context_layers :])
        self.register_buffer("style_direction", torch.zeros(config.latent_size))

    @classmethod
    def from_vae(cls, vae: OptimusForVAE) -> "OptimusForDialogue":
        """A copy of `vae`, which reads a context as it reads a sentence. It has no wording, as a reply has none."""
        settings = vae.config.to_dict() | {"prior_components": 0, "context_layers": 1} | LATEST
        settings |= {"latent_size": vae.config.learned_size, "wording_tokens": 0} | NO_ADDITIONS
        del settings["model_type"]
        config = DialogueConfig(**settings)
        config.context_layers = min(DialogueConfig.context_layers, config.encoder.num_hidden_layers)
        model = cls(config, deepcopy(vae.encoder), deepcopy(vae.decoder))
        model.load_state_dict(vae.state_dict(), strict=False)
        model.name_or_path, model._cache_options = vae.name_or_path, vae._cache_options
        return model.eval()

    @property
    def _layers(self) -> Any:
        return self.encoder.get_submodule(self._stack)

    def prompt_room(self, reply_tokens: int) -> int:
        """How many tokens the decoder reads before a reply of this many, its start token among them."""
        room = min(self.config.context_tokens, self.max_decoder_tokens + 1 - reply_tokens)
        return max(room, 1) if self.config.reads_context else 1

    def freeze_shared_layers(self) -> None:
        """Freeze what contexts and responses both pass through, below the layers that each has for itself."""
        self.encoder.requires_grad_(False)
        self._layers[-self.config.context_layers :].requires_grad_(True)
        if self.config.pooling == "pooler":
            self.encoder.pooler.requires_grad_(True)

    def train(self, mode: bool = True) -> "OptimusForDialogue":
        super().train(mode)
        self.posterior_head.norm.eval()  # batch norm would centre contexts and responses apart, in training only
        return self

    def encode_context(self, context_input_ids: Tensor, context_ages: Tensor) -> Posterior:
        """Where the replies to each context lie. The arguments come from `context_batch`."""
        check_ids(self.config, "encoder", context_input_ids)
        layers = nn.ModuleList([*self._layers[: -self.config.context_layers], *self.context_layers])
        has_types = getattr(self.config.encoder, "type_vocab_size", 0) > 1
        speakers = {"token_type_ids": context_ages % 2} if has_types else {}
        # The stock encoder runs the copied layers, so it also masks their padding.
        encoder = _with_part(self.encoder, self._stack, layers)
        mask, last_turn = context_ages >= 0, context_ages == 0  # whose tokens have attended to the earlier turns
        features, _ = pooled_features(encoder, self.config.pooling, context_input_ids, mask, last_turn, **speakers)
        return self.posterior_head(features)

    @can_return_tuple
    def forward(  # type: ignore[override]
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        *,
        latents: Tensor | None = None,  # generate passes on only the arguments that are named here
        logits_to_keep: int = 0,
        _decoding: Any = None,
        **kwargs: Any,
    ) -> Any:
        """The training loss for a batch with contexts. Any other call is `OptimusForVAE`'s."""
        if "context_input_ids" in kwargs:
            return self._fuse(input_ids, **kwargs)
        named: Any = {"latents": latents, "logits_to_keep": logits_to_keep, "_decoding": _decoding}
        return super().forward(input_ids, attention_mask, position_ids, **named, **kwargs | {"return_dict": True})

    def _inject(self, latents: Tensor, vocabulary: Tensor | None = None) -> Injection:
        return super()._inject(self.config.latent_scale * latents, vocabulary)

    def _fuse(self, input_ids: Tensor, labels: Tensor, _softmax: Any = None, **batch: Tensor) -> VAEOutput:
        """`nll` is that of each response after its context's tokens, and under their latent.

        The loss averages that with the mean of the other reconstruction terms. Each row computes one of those, drawn
        at random, which leaves the expected loss as it is. They read no context, which is quicker, unless there is a
        style: a decoder that has never followed its latent after a context would ignore the style too.
        """
        placed = self.encode_context(batch["context_input_ids"], batch["context_ages"])
        posterior = self.encode(**batch)
        contexts, responses = placed.sample(), posterior.sample()
        share, noise = torch.rand_like(responses[:, :1]), _NOISE * torch.randn_like(responses)
        points = [responses, contexts.lerp(responses, share) + noise]
        has_style = "style_labels" in batch
        if has_style:
            styled = self.encode(batch["style_encoder_input_ids"], batch["style_encoder_attention_mask"]).sample()
            points.append(styled.lerp(responses, share) + noise)
            fusion = style_fusion(contexts, responses, styled)
        else:
            fusion = space_fusion(contexts, responses)
        term = torch.randint_like(labels[:, :1], len(points))
        drawn, drawn_ids, drawn_labels = torch.stack(points, 1).take_along_dim(term[..., None], 1), input_ids, labels
        prompted_ids, prompted_labels = batch["prompted_ids"], batch["prompted_labels"]
        if has_style:  # the nearer the point is to the styled sentence, the more often that is the target
            swap = (term == 2) & (torch.rand_like(share) > share)
            drawn_ids = torch.where(swap, batch["style_prompted_ids"], prompted_ids)
            drawn_labels = torch.where(swap, batch["style_prompted_labels"], prompted_labels)
        # Padding is on the right, where a causal decoder needs no mask for it.
        score = partial(super().forward, _softmax=_softmax, return_dict=True)
        nll = score(prompted_ids, labels=prompted_labels, latents=contexts).nll
        drawn_nll = score(drawn_ids, labels=drawn_labels, latents=drawn[:, 0]).nll
        loss = (nll.mean() + drawn_nll.mean()) / 2 + self.config.fusion_weight * fusion
        loss = loss + _MATCHING_WEIGHT * matching_loss(placed.mean, posterior.mean)
        kl = None if self.config.deterministic else self.kl(posterior).sum(1)  # logged, and no part of the loss
        return VAEOutput(loss=loss, nll=nll, kl=kl)


def _with_part(module: nn.Module, path: str, part: nn.Module) -> nn.Module:
    """A module that shares everything with `module` except the part at `path`."""
    name, _, rest = path.partition(".")
    view = copy(module)
    view._modules = {**module._modules, name: _with_part(getattr(module, name), rest, part) if rest else part}
    return view
