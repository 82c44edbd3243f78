"""What every text VAE shares: its objective, `generate(latents=...)`, and loading and saving that lose nothing."""

import os
from collections import defaultdict
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import GenerationMixin, LogitsProcessor, PreTrainedModel
from transformers import initialization as init

from ..checks import NotFiniteError, check_choice, check_flag, check_integer
from ..latent.posterior import PointMass, Posterior
from ..latent.priors import MixturePrior, Prior
from ..latent.registry import built
from ..latent.regularizers import Regularizer
from ..latent.vectors import as_latents, check_latent_shape
from ..latent.wording import with_blank
from ..saving.atomic import finish_save
from ..saving.folders import saving_in
from ..saving.mixins import SavingMixin
from ..saving.sources import ORIGINS, check_has_backbones, hub_options_in, locate, read_vae_settings
from ..saving.stub import is_the_packages
from .adapter_folders import adapter_named, base_of, merge_saved_adapter, record_base
from .configuration import TextVAEConfig
from .lora import merged_weights, without_peft_wrapper
from .options import check_works_with_a_latent
from .outputs import VAEOutput
from .posterior_head import PosteriorHead, batch_norms
from .vocabularies import recorded

PRIORS = ("fitted", "standard")
_BATCH_KEYS = (
    *("input_ids", "attention_mask", "labels"),
    *("encoder_input_ids", "encoder_attention_mask", "encoder_condition_ids"),
)
# Adam undoes this for the editor itself. It keeps the editor's gradient from deciding how far the VAE's is clipped.
_EDITING_WEIGHT = 0.05


class TextVAE(SavingMixin, PreTrainedModel, GenerationMixin):
    """The base of every architecture, which gives it the objective, `generate(latents=...)`, saving and loading.

    A subclass has a `config_class` derived from `TextVAEConfig`, and provides:

    - `encode(**batch)`: a `Posterior`, from the batch's `encoder_…` tensors and a head from `new_posterior_head`.
    - `forward(input_ids, attention_mask, encoder_…, latents, labels)`: it starts with `posterior_and_latents`. With
      `labels` it ends with `vae_output`. Without them it returns `logits`, as `generate` expects.
    - `max_decoder_tokens`, `get_input_embeddings` (the decoder's), and the boundary tokens in `generation_config`.

    Attributes:
        standard_prior: the `Prior` of the ELBO.
        prior: the one that was fitted after training, for sampling, or `None`.
        directions: `[names, learned]`, the edits that `config.directions` names, or `None`.
        regularizers: the `Regularizer`s that the configuration names.
        run_state: their tensors that belong to a training run, like the optimiser's, and to no saved model.
    """

    directions: Tensor | None
    # The loss is a mean over sentences. Without this, Trainer would not divide it by the accumulation steps.
    accepts_loss_kwargs = False
    _can_run_free = False  # whether training can feed the decoder its own predictions
    _merged_adapter = False  # whether it was opened from an adapter's folder

    def __init__(self, config: TextVAEConfig) -> None:
        config._settle()  # from_pretrained sets its keyword arguments on a configuration that is already built
        super().__init__(config)
        own_prior = Posterior.named(config.posterior).prior
        self._has_closed_kl = config.prior in (None, own_prior)
        self.standard_prior = built(Prior.named(config.prior or own_prior), config)
        self.prior = MixturePrior(config, config.prior_components) if config.prior_components else None
        names = config.directions or ()
        self.register_buffer("directions", torch.zeros(len(names), config.learned_size) if names else None)
        self.regularizers: Any = nn.ModuleList(built(Regularizer.named(name), config) for name in config._regularizers)
        self.run_state: dict[str, Tensor] = {}
        for part in self.modules():  # a prior or a regulariser keeps the first weights that it gave itself
            part._is_hf_initialized = part is not self

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "peft_config":  # the one sign that peft gives of having adapted a model
            record_base(self, value)
        super().__setattr__(name, value)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, PosteriorHead) and module.shift is not None:
            init.zeros_(module.shift)
        super()._init_weights(module)

    def train(self, mode: bool = True) -> "TextVAE":
        """As in torch. Under peft, batch norm keeps its statistics unless they are saved with the adapter."""
        super().train(mode)
        for name, norm in batch_norms(self).items() if hasattr(self, "peft_config") else ():
            if "modules_to_save" not in name:
                norm.eval()
        return self

    @property
    def max_decoder_tokens(self) -> int:
        """How many tokens the decoder can read, the start token included."""
        raise NotImplementedError

    def _backbones(self) -> dict[str, nn.Module]:
        """The pretrained parts, by role."""
        return {role: getattr(self, role) for role in self.config.sub_configs}

    def new_posterior_head(self, features: int, size: int | None = None) -> PosteriorHead:
        """A module from `[batch, features]` to the configured `Posterior`. Keep it as `self.posterior_head`."""
        return PosteriorHead(features, size or self.config.learned_size, self.config, self.regularizers)

    def posterior_and_latents(self, encoder_inputs: dict[str, Any], latents: Any, rows: int) -> tuple[Any, Tensor]:
        """The posterior, or `None` if the encoder has no input, and `[rows, latent]`: those given, or else a draw.

        A draw has a blank wording, so that no likelihood gets the sentence for free.
        """
        posterior = None if encoder_inputs["encoder_input_ids"] is None else self.encode(**encoder_inputs)
        if latents is None:
            if posterior is None:
                raise ValueError("The decoder needs a latent: pass the processor's whole batch, or latents=.")
            learned = posterior.learned
            samples = not self.training or (self.config.sample_posterior and learned.has_density)
            latents = learned.sample() if samples else learned.mean
            for regularizer in self.regularizers if self.training else ():
                latents = regularizer.perturb(self, latents)
            latents = with_blank(latents, self.config.latent_size)
        elif not isinstance(latents, Tensor):
            latents = as_latents(latents, self.config.latent_size)
        check_latent_shape(latents, self.config.latent_size)
        if latents.ndim == 2 and len(latents) not in (1, rows):
            raise ValueError(f"Got {len(latents)} latents for {rows} sentences. Pass one each, or just one.")
        return posterior, latents.to(self.get_input_embeddings().weight).expand(rows, -1)

    def log_prior(self, learned: Tensor) -> Tensor:
        """log p(z) in nats under the standard prior, `[n]`, for learned parts on any device."""
        prior = self.standard_prior  # one with no tensors computes where `learned` is, as not every device has float64
        like = next(filter(Tensor.is_floating_point, chain(prior.parameters(), prior.buffers())), learned)
        return prior.log_prob(learned.to(like)).to(learned.device).to(learned.dtype)

    def kl(self, posterior: Posterior, generator: torch.Generator | None = None) -> Tensor:
        """A learned part's KL from the standard prior in nats, `[batch, parts]`: by formula, or else by a sample."""
        if self._has_closed_kl:
            return posterior.kl()
        z = posterior.sample(generator)
        return (posterior.log_prob(z) - self.log_prior(z))[:, None]

    def vae_output(
        self,
        nll: Tensor,
        labels: Tensor,
        posterior: Posterior | None,
        latents: Tensor,
        encoder_inputs: dict[str, Any],
        **fields: Any,
    ) -> VAEOutput:
        """Adds the loss to `nll`, `[batch]`: the mean of nll + β · KL in nats a sentence, and in training the rest.

        A length-weighted loss divides `nll` and not the KL, as the original does. `fields` are others of `VAEOutput`.
        """
        config, learned = self.config, posterior and posterior.learned
        kl = self.kl(learned) if learned and learned.has_density else None
        charged = nll.new_zeros(len(nll), 1) if kl is None else kl
        penalties: dict[str, Tensor] = {}
        if not self.training:
            loss = (nll + charged.sum(-1)).mean()
        else:
            for regularizer in self.regularizers:
                charged = regularizer.charge(self, charged)
            weighted = nll / ((labels[:, 1:] != -100).sum(1) + 1) if config.length_weighted_loss else nll
            loss = (weighted + config.beta * charged.sum(-1)).mean()
            for regularizer in self.regularizers if learned else ():
                if (penalty := regularizer.penalty(self, learned, encoder_inputs)) is not None:
                    penalties[regularizer.log_name] = penalties.get(regularizer.log_name, 0) + penalty.expand_as(nll)
                    loss = loss + regularizer.weight(self) * penalty.mean()
            if fields.get("editing") is not None:
                loss = loss + _EDITING_WEIGHT * fields["editing"].mean()
        if not getattr(self, "_is_replica", False):  # DataParallel can gather only tensors
            fields["posterior"] = posterior
        fields |= {"contrastive": penalties.get("contrastive"), "penalties": penalties or None, "latents": latents}
        return VAEOutput(loss, nll, None if kl is None else kl.sum(-1), **fields)

    def generate(self, *args: Any, latents: Any = None, **kwargs: Any) -> Any:
        """transformers' `generate`, writing one sentence for each row of `latents` (`[n, latent]` or `[latent]`).

        Given a processor's batch, it writes from the batch's posterior means unless `latents` are given too, and takes
        none of the batch's text for a prompt. Without a length, it writes up to `config.decode_length` tokens.
        """
        latents, width = self._take_batch(latents, kwargs)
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
            wanted = max(self._decode_length(latents), width, setting("min_new_tokens") or 0)
            kwargs["max_new_tokens"] = min(wanted, room)
        if prompt is None:  # else transformers takes a start token that is also the padding token for padding
            kwargs.setdefault("attention_mask", latents.new_ones(len(latents), 1, dtype=torch.long))
        return super().generate(*args, latents=latents, **kwargs)

    def _take_batch(self, latents: Any, options: dict[str, Any]) -> tuple[Any, int]:
        """Take a processor's batch out of `generate`'s options. Returns the latents, and its longest row's tokens."""
        batch = {}
        if options.get("encoder_input_ids") is not None or options.get("labels") is not None:
            batch = {name: options.pop(name) for name in _BATCH_KEYS if name in options}
        if not all(isinstance(value, Tensor | None) for value in batch.values()):
            raise ValueError("generate() needs a batch of tensors. Call the processor with return_tensors='pt'.")
        if latents is None:
            if batch.get("encoder_input_ids") is None:
                raise ValueError("generate() needs latents=, or the processor's whole batch to reconstruct.")
            with torch.no_grad():
                latents = self.encode(**batch, condition_ids=options.get("condition_ids")).mean
        return latents, batch["input_ids"].shape[-1] if "input_ids" in batch else 0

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

    def _embed(self, **batch: Any) -> Tensor:
        """The vectors of `LatentSpace.embed`, before they are scaled."""
        return self.encode(**batch).learned.mean

    def _decode_length(self, latents: Tensor) -> int:
        return self.config.decode_length

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        """Load a whole model, a delta, or a peft adapter merged into its model, in float32 unless `dtype` is given.

        One that lacks any weight is refused.
        """
        if not pretrained_model_name_or_path:
            return cls._from_folder(pretrained_model_name_or_path, *args, **kwargs)
        source = locate(pretrained_model_name_or_path)
        finish_save(source, kwargs.get("subfolder"))
        source = adapter_named(source, kwargs)
        base, options, has_adapter = base_of(source, kwargs)
        loaded = cls._from_folder(base, *args, **options)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        if has_adapter:
            merge_saved_adapter(model, source, kwargs)
        ORIGINS[model] = source, hub_options_in(kwargs)
        return loaded

    def load_adapter(self, *args: Any, **kwargs: Any) -> Any:
        """As in transformers, whose own loading calls it too, for an adapter that `from_pretrained` will merge."""
        if kwargs.get("load_config") is None:
            return super().load_adapter(*args, **kwargs)
        return SimpleNamespace(to_dict=lambda: defaultdict(set))  # the report that it expects

    @classmethod
    def _from_folder(cls, source: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("config") is None:
            saved = read_vae_settings(source, [cls.config_class.model_type], **kwargs)
        else:
            saved = vars(kwargs["config"])
        name = saved.get("saved_class")
        if name and name not in (base.__name__ for base in cls.__mro__):
            raise ValueError(f"{source} holds a {name}, not a plain {cls.__name__}. Use {name}.from_pretrained.")
        delta = saved.get("delta")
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
        """Save the model. peft's adapters are merged into the saved weights, and stay attached in memory.

        Args:
            delta: save only what differs from the pretrained backbones, which loading then needs.
            quantize: store a delta in 8 bits, at a quarter of the size. Outputs change slightly.
        """
        check_storage(delta, quantize)
        if delta and (args or kwargs.get("push_to_hub") or kwargs.get("variant")):
            raise ValueError("A delta takes none of transformers' saving options. To upload one, call push_to_hub.")
        own = next(base for base in type(self).__mro__ if not base.__module__.startswith("torch."))  # FSDP adds one
        self.config.saved_class = None if is_the_packages(own) else own.__name__
        self.config.delta = False  # it describes a folder, and the model in memory is always whole
        with merged_weights(self, state_dict) as weights:
            if not delta:
                super().save_pretrained(save_directory, is_main_process, weights, *args, **kwargs)
            elif self.should_save_on_this_rank(is_main_process):
                with saving_in(Path(save_directory), self.config) as staging:
                    self._save_delta(staging, self.state_dict() if weights is None else weights, quantize)

    def push_to_hub(self, repo_id: str, *, delta: bool = False, quantize: bool = False, **options: Any) -> Any:
        """Upload the model and its card, without the processor. `LatentSpace.push_to_hub` uploads all three.

        `delta` and `quantize` are as in `save_pretrained`, and `options` as in transformers (`private`, `token`, …).
        """
        if delta:
            check_has_backbones(self.config, public=True)
        return self._upload(repo_id, {"delta": delta, "quantize": quantize}, **options)


class RefuseOverflow(LogitsProcessor):
    """Greedy search would take a NaN for the first token of the vocabulary, and write that without a word."""

    def __init__(self) -> None:
        self._first = True

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        # Looking waits for an accelerator. The latent and nearly all the weights already shape the first token.
        if (self._first or scores.is_cpu) and not (scores.amax(1) < torch.inf).all():
            raise NotFiniteError("predictions", of_a_latent=True)
        self._first = False
        return scores


def load_strictly(load: Callable[..., Any], source: Any, *args: Any, **kwargs: Any) -> Any:
    """`load`, a `from_pretrained`, in float32 by default, and refusing weights that do not fit."""
    if kwargs.get("dtype") is None and kwargs.get("torch_dtype") is None:
        kwargs["dtype"] = torch.float32
    kwargs = {"use_kernels": kwargs.get("kernel_config") is not None, **kwargs}  # else a GPU downloads some, unasked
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


def as_trained(posterior: Posterior, config: TextVAEConfig) -> Posterior:
    """The latents that the decoder learned to read: the means alone, for a model trained without noise."""
    return posterior if config.sample_posterior else PointMass.from_encoder(posterior.mean)


def set_prior(model: TextVAE, prior: MixturePrior | None) -> None:
    """Give the model a fitted prior, or take it away."""
    model = without_peft_wrapper(model)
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
