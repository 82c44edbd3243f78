"""What every text VAE shares: its objective, `generate(latents=...)`, and loading and saving that lose nothing."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import GenerationMixin, PreTrainedModel

from ..checks import check_choice, check_flag, check_integer
from ..latent.contrastive import entropy_loss, info_nce
from ..latent.objectives import vae_loss
from ..latent.posterior import DiagonalGaussian
from ..latent.priors import MixturePrior
from ..latent.vectors import as_latents, check_latent_shape
from ..latent.wording import with_blank
from ..saving.atomic import finish_save
from ..saving.folders import saving_in
from ..saving.hub import listed, push
from ..saving.mixins import SavingMixin
from ..saving.sources import check_has_backbones, locate, read_vae_settings
from .configuration import TextVAEConfig
from .generation import RefuseOverflow, check_works_with_a_latent
from .lora import lora_layers, merged_state_dict
from .momentum import MomentumEncoder
from .outputs import VAEOutput
from .vocabularies import recorded

PRIORS = ("fitted", "standard")
# Adam undoes this for the editor itself. It keeps the editor's gradient from deciding how far the VAE's is clipped.
_EDITING_WEIGHT = 0.05


class TextVAE(SavingMixin, PreTrainedModel, GenerationMixin):
    """Base class. A subclass provides `encode`, `forward(latents=...)` and `max_decoder_tokens`."""

    # The loss is a mean over sentences. Without this, Trainer would not divide it by the accumulation steps.
    accepts_loss_kwargs = False
    _can_run_free = False  # whether training can feed the decoder its own predictions

    def __init__(self, config: TextVAEConfig) -> None:
        config._settle()  # from_pretrained sets its keyword arguments on a configuration that is already built
        super().__init__(config)
        self.prior = MixturePrior(config.prior_components, config.learned_size) if config.prior_components else None
        self._momentum = MomentumEncoder()

    @property
    def max_decoder_tokens(self) -> int:
        """How many tokens the decoder can read, the start token included."""
        raise NotImplementedError

    def _backbones(self) -> dict[str, nn.Module]:
        """The pretrained parts, by role."""
        return {role: getattr(self, role) for role in self.config.sub_configs}

    def _encoded(self, encoder_inputs: dict[str, Any], latents: Any) -> tuple[DiagonalGaussian | None, Any]:
        """The posterior, if the encoder has inputs, and the latents: those given, or else a draw from it.

        A draw has a blank wording, so that no likelihood gets the sentence for free.
        """
        posterior = None if encoder_inputs["encoder_input_ids"] is None else self.encode(**encoder_inputs).learned
        if latents is not None:
            return posterior, latents
        if posterior is None:
            raise ValueError("The decoder needs a latent: pass the processor's whole batch, or latents=.")
        return posterior, with_blank(self._draw(posterior), self.config.latent_size)

    def _draw(self, posterior: DiagonalGaussian) -> Tensor:
        if self.training and self.config.deterministic:
            return posterior.mean + self.config.latent_noise * torch.randn_like(posterior.mean)
        return posterior.mean if self.training and not self.config.sample_posterior else posterior.sample()

    def _one_each(self, latents: Any, sentences: int) -> Tensor:
        if not isinstance(latents, Tensor):
            latents = as_latents(latents, self.config.latent_size)
        check_latent_shape(latents, self.config.latent_size)
        if latents.ndim == 2 and len(latents) not in (1, sentences):
            raise ValueError(f"Got {len(latents)} latents for {sentences} sentences. Pass one each, or just one.")
        return latents.to(self.get_input_embeddings().weight).expand(sentences, -1)

    def _output(
        self,
        nll: Tensor,
        posterior: DiagonalGaussian | None,
        lengths: Tensor,
        encoder_inputs: dict[str, Any],
        editing: Tensor | None = None,
    ) -> VAEOutput:
        config, contrast = self.config, None
        kl = None if posterior is None or config.deterministic else posterior.kl()
        penalised = nll.new_zeros(len(nll), 1) if kl is None else kl
        if not self.training:
            loss = vae_loss(nll, penalised, beta=1.0)
        else:
            weights = lengths if config.length_weighted_loss else None
            loss = vae_loss(nll, penalised, config.beta, config.kl_threshold, weights)
            if posterior is not None and config.contrastive != "none":
                contrast = self._contrast(posterior, encoder_inputs)
                loss = loss + config.contrastive_share * config.contrastive_weight * contrast.mean()
            if editing is not None:
                loss = loss + _EDITING_WEIGHT * editing.mean()
        return VAEOutput(loss, nll, None if kl is None else kl.sum(-1), contrast, editing)

    def _contrast(self, posterior: DiagonalGaussian, encoder_inputs: dict[str, Any]) -> Tensor:
        if self.config.deterministic:
            return entropy_loss(posterior.mean, self._momentum.encode(self, encoder_inputs))
        return info_nce(posterior.sample(), posterior.sample())

    def generate(self, *args: Any, latents: Any = None, **kwargs: Any) -> Any:
        """transformers' `generate`, writing one sentence for each row of `latents` (`[n, latent]` or `[latent]`).

        Without a length, it writes up to `config.decode_length` tokens.
        """
        if latents is None:
            raise ValueError("generate() needs latents=: pass model.encode(**batch).mean, or vectors of your own.")
        latents = as_latents(latents, self.config.latent_size).to(self.device)
        if not len(latents):
            raise ValueError("latents is empty: pass at least one vector.")
        kwargs = {name: value.item() if isinstance(value, np.generic) else value for name, value in kwargs.items()}
        prompt = args[0] if args else kwargs.get("inputs", kwargs.get("input_ids"))
        prompt_length = 1 if prompt is None else prompt.shape[-1]
        room = self.max_decoder_tokens + 1 - prompt_length  # the last token written is never read
        given = args[1] if len(args) > 1 else kwargs.get("generation_config")

        def setting(name: str) -> Any:
            values = kwargs.get(name), getattr(given, name, None), getattr(self.generation_config, name, None)
            return next((value for value in values if value is not None), None)

        check_works_with_a_latent(setting)
        if (max_new_tokens := setting("max_new_tokens")) is not None:
            check_integer("max_new_tokens", max_new_tokens, 1, room)
        elif (max_length := setting("max_length")) is not None:
            check_integer("max_length", max_length, prompt_length + 1, prompt_length + room)
        else:
            kwargs["max_new_tokens"] = min(max(self._decode_length(latents), setting("min_new_tokens") or 0), room)
        if prompt is None:  # else transformers takes a start token that is also the padding token for padding
            kwargs.setdefault("attention_mask", latents.new_ones(len(latents), 1, dtype=torch.long))
        return super().generate(*args, latents=latents, **kwargs)

    def _get_logits_processor(self, generation_config: Any, *args: Any, **kwargs: Any) -> Any:
        processors = super()._get_logits_processor(generation_config, *args, **kwargs)
        if not generation_config.remove_invalid_values:
            processors.insert(0, RefuseOverflow())
        return processors

    def resize_token_embeddings(self, new_num_tokens: int | None = None, *args: Any, **kwargs: Any) -> Any:
        """Make room for tokens added to `processor.tokenizer`. An Optimus model's `encoder` has the same method."""
        record = recorded(self.config)
        if new_num_tokens is not None and new_num_tokens < (size := record.get("decoder", {}).get("size", 1)):
            raise ValueError(
                f"The decoder's tokenizer has {size:,} tokens, so {new_num_tokens:,} would drop some. For tokens added "
                "to processor.encoder_tokenizer, call model.encoder.resize_token_embeddings."
            )
        self.config.tokenizers = record or None
        return self._resize_vocabulary(new_num_tokens, *args, **kwargs)

    def _resize_vocabulary(self, *args: Any, **kwargs: Any) -> nn.Module:
        raise NotImplementedError

    def _decode_length(self, latents: Tensor) -> int:
        return self.config.decode_length

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        """Load a whole model or a delta, in float32 unless `dtype` is given. One that lacks any weight is refused."""
        source = pretrained_model_name_or_path and locate(pretrained_model_name_or_path)
        finish_save(source, kwargs.get("subfolder"))
        if kwargs.get("config") is None:
            delta = read_vae_settings(source, [cls.config_class.model_type], **kwargs).get("delta")
        else:
            delta = getattr(kwargs["config"], "delta", False)
        return load_strictly(cls._from_delta if delta else super().from_pretrained, source, *args, **kwargs)

    @classmethod
    def _from_delta(cls, source: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        raise ValueError(f"{source} is marked as a delta, but a {cls.__name__} has no pretrained backbones.")

    def _check_delta(self, folder: Path) -> None:
        """Raise whatever saving a delta in `folder` would."""
        raise ValueError(f"A {type(self).__name__} has no pretrained backbones, so it has no delta. Save it whole.")

    def _save_delta(self, folder: Path, weights: dict[str, Tensor], quantize: bool) -> None:
        self._check_delta(folder)

    def save_pretrained(
        self,
        save_directory: str | os.PathLike[str],
        is_main_process: bool = True,
        state_dict: dict[str, Tensor] | None = None,
        *args: Any,
        delta: bool = False,
        quantize: bool = False,
        **kwargs: Any,
    ) -> None:
        """Save the model. LoRA adapters are merged into the saved weights, and stay attached in memory.

        Args:
            delta: save only what differs from the pretrained backbones, which loading then needs.
            quantize: store a delta in 8 bits, at a quarter of the size. Outputs change slightly.
        """
        check_storage(delta, quantize)
        if delta and (args or kwargs.get("push_to_hub") or kwargs.get("variant")):
            raise ValueError("A delta takes none of transformers' saving options. To upload one, call push_to_hub.")
        if lora_layers(self):
            state_dict = merged_state_dict(self, self.state_dict() if state_dict is None else state_dict)
        self.config.delta = False  # it describes a folder, and the model in memory is always whole
        if not delta:
            super().save_pretrained(save_directory, is_main_process, state_dict, *args, **kwargs)
        elif self.should_save_on_this_rank(is_main_process):
            with saving_in(Path(save_directory), self.config) as staging:
                self._save_delta(staging, self.state_dict() if state_dict is None else state_dict, quantize)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        delta: bool = False,
        quantize: bool = False,
        max_shard_size: int | str | None = "50GB",
        **options: Any,
    ) -> Any:
        """Upload the model and its card, without the processor. `LatentSpace.push_to_hub` uploads all three.

        `delta` and `quantize` are as in `save_pretrained`, and `options` as in transformers (`private`, `token`, …).
        """
        if delta:
            check_has_backbones(self.config, public=True)
        tags = listed(self.model_tags) + listed(options.pop("tags", None))
        save = partial(self.save_pretrained, delta=delta, quantize=quantize, max_shard_size=max_shard_size)
        return push(repo_id, save, self.config, tags=tags, **options)


def load_strictly(load: Callable[..., Any], source: Any, *args: Any, **kwargs: Any) -> Any:
    """`load`, a `from_pretrained`, in float32 by default, and refusing weights that do not fit."""
    if kwargs.get("dtype") is None and kwargs.get("torch_dtype") is None:
        kwargs["dtype"] = torch.float32
    wants_report = kwargs.pop("output_loading_info", False)
    accepts_mismatch = kwargs.pop("ignore_mismatched_sizes", False)
    try:
        model, report = load(source, *args, output_loading_info=True, ignore_mismatched_sizes=True, **kwargs)
    except (OSError, SafetensorError) as error:
        raise ValueError(f"The weights of {source} cannot be read: copy or save it again. ({error})") from error
    misshapen = [entry[0] for entry in report["mismatched_keys"]]
    misfits = sorted([*report["missing_keys"], *report["unexpected_keys"], *misshapen])
    if misfits and not accepts_mismatch:
        raise ValueError(
            f"The weights of {source} do not fit the configuration: {len(misfits)} missing, unused or of another "
            f"shape, such as {misfits[0]}. Load the model with the settings it was saved with, or pass "
            "ignore_mismatched_sizes=True to do without those weights."
        )
    return (model, report) if wants_report else model


def check_storage(delta: bool, quantize: bool) -> None:
    check_flag("delta", delta)
    check_flag("quantize", quantize)
    if quantize and not delta:
        raise ValueError("Only a delta can be quantized. Ask for both (--delta --quantize), or leave out quantize.")


def as_trained(posterior: DiagonalGaussian, config: TextVAEConfig) -> DiagonalGaussian:
    """The latents that the decoder learned to read: the means alone, for a model trained without noise."""
    if config.sample_posterior:
        return posterior
    return DiagonalGaussian(posterior.mean, torch.full_like(posterior.logvar, -torch.inf))


def set_prior(model: TextVAE, prior: MixturePrior | None) -> None:
    """Give the model a fitted prior, or take it away."""
    model.prior = None if prior is None else prior.to(model.device)
    model.config.prior_components = 0 if prior is None else len(prior.weights)


def choose_prior(model: TextVAE, name: str | None) -> str:
    """`name` if the model can sample from it. `None` means the fitted prior, if there is one."""
    if name is None:
        return "standard" if model.prior is None else "fitted"
    check_choice("prior", name, PRIORS)
    if name == "fitted" and model.prior is None:
        raise ValueError("This model has no fitted prior. Use the standard one, or fit one with optimus_hf.fit_prior.")
    return name
