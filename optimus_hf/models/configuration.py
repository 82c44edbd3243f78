"""The settings that all architectures share."""

import json
from collections.abc import Collection, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig

from ..checks import check_choice, check_flag, check_format, check_integer, check_number, check_positive
from ..latent import contrastive  # noqa: F401  (its regularisers register themselves)
from ..latent.posterior import Posterior
from ..saving.mixins import ConfigSavingMixin
from .card import is_model_card, write_card, write_shared_card

FORMAT_VERSION = 6
MEAN_NORMS = ("none", "batch", "layer")
CONTRASTS = ("none", "ceae", "samples")
# What `BetaScheduleCallback` changes during a run, and a user does not set.
SCHEDULED = ("teacher_forcing", "latent_noise", "contrastive_share")

_CONTRASTIVE_WEIGHTS = {"ceae": 6e-3, "samples": 1.0}
_RECORDS = ("directions", "delta", "training_run", "format_version", "prior_components", "tokenizers", "saved_class")
# A new model past these could only run out of memory.
MAX_WIDTH = 2**14
_LARGEST = {"memory_slots": 1024} | dict.fromkeys(("latent_size", "embedding_size", "hidden_size"), MAX_WIDTH)


class TextVAEConfig(ConfigSavingMixin, PreTrainedConfig):
    """The settings common to all architectures.

    Args:
        latent_size: the length of z.
        posterior: the registered name of a `Posterior`. The default is `"gaussian"`, or `"point"` for a CEAE.
        prior: that of a `Prior`. The default is the posterior's own; from any other, the KL is estimated by a sample.
        regularizers: those of further `Regularizer`s, beside the ones that `mean_norm` and `contrastive` name.
        latent_options: settings for such classes of your own, as JSON values.
        mean_norm: `"none"`, `"batch"` or `"layer"` normalisation of the posterior mean.
        logvar_offset: added to a Gaussian posterior's log-variance. A negative one starts training with little noise.
        bn_gamma: makes a BN-VAE, whose batch-normalised mean has this standard deviation.
        bn_target_kl: the same, with the γ that keeps the mean KL at or above this many nats.
        bn_learned_shift: whether a learned vector is added to the batch-normalised mean. A BN-VAE has one by default.
        contrastive: `"ceae"` makes the deterministic contrastive autoencoder. `"samples"` adds to the VAE's loss a
            term that contrasts two posterior samples of each sentence.
        contrastive_weight: the weight of that term. The default is 0.006 for `"ceae"` and 1 for `"samples"`.
        ceae_momentum: how much of itself the momentum encoder keeps at each step.
        ceae_noise: the deviation of the first noise on the code. `VAETrainer` derives it from the data by default.
        decode_length: how many tokens `generate` writes at most, unless told otherwise. `VAETrainer` raises it to fit
            the longest training sentence.
        beta, kl_threshold, length_weighted_loss, sample_posterior, teacher_forcing, latent_noise, contrastive_share:
            the objective in training mode. `BetaScheduleCallback` sets them at every step, so a saved model records
            how its training ended.
        directions: the names of the edits that are saved with the weights, for `LatentSpace.edit`.
        prior_components: the size of the fitted prior saved with the weights, or 0. `fit_prior` sets it.
        tokenizers: for `"encoder"` and `"decoder"`, the size and a hash of the vocabulary, by which the model refuses
            another processor.
        saved_class: the name of your own subclass, if one saved the model. No other class will open it.
        delta: whether the folder that this was read from holds a delta.
        training_run: the data, settings and results of the last `VAETrainer` run, for the model card.
    """

    keys_to_ignore_at_inference = ["posterior", "latents"]  # `Trainer` gathers an output's other fields
    conditions = ()  # the names of a conditional model's forms

    latent_size: int = 32
    posterior: str | None = None
    prior: str | None = None
    regularizers: list[str] | None = None
    latent_options: dict[str, Any] | None = None
    mean_norm: str = "none"
    logvar_offset: float = 0.0
    bn_gamma: float | None = None
    bn_target_kl: float | None = None
    bn_learned_shift: bool | None = None
    contrastive: str = "none"
    contrastive_weight: float | None = None
    ceae_momentum: float = 0.99
    ceae_noise: float | None = None
    decode_length: int = 64
    beta: float = 1.0
    kl_threshold: float = 0.0
    length_weighted_loss: bool = False
    sample_posterior: bool = True
    teacher_forcing: float = 1.0
    latent_noise: float = 0.0
    contrastive_share: float = 1.0
    directions: list[str] | None = None
    prior_components: int = 0
    tokenizers: dict[str, dict[str, Any]] | None = None
    saved_class: str | None = None
    delta: bool = False
    training_run: dict[str, Any] | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        check_format("format_version", self.format_version, FORMAT_VERSION)
        self.format_version = FORMAT_VERSION  # later formats only add fields, whose defaults describe earlier ones
        check_integer("latent_size", self.latent_size)
        check_integer("decode_length", self.decode_length)
        check_integer("prior_components", self.prior_components, 0)
        for name in ("beta", "kl_threshold", "latent_noise"):
            check_number(name, getattr(self, name), 0)
        for name in ("teacher_forcing", "contrastive_share", "ceae_momentum"):
            check_number(name, getattr(self, name), 0, 1)
        for name in ("delta", "length_weighted_loss", "sample_posterior"):
            check_flag(name, getattr(self, name))
        self._settle()
        super().__post_init__(**kwargs)

    @property
    def learned_size(self) -> int:
        """The length of z's leading, learned part, which alone has a KL. It is all of z unless there is a wording."""
        return self.latent_size

    @property
    def deterministic(self) -> bool:
        """Whether a sentence has a code and no posterior, so that there is no KL and no bound on its likelihood."""
        return not Posterior.named(self.posterior).has_density

    @property
    def reads_latent(self) -> bool:
        """False for a plain language model."""
        return True

    @property
    def _embedding_size(self) -> int:
        return self.learned_size

    @property
    def _has_wording(self) -> bool:
        return self.learned_size < self.latent_size

    @property
    def _has_kl(self) -> bool:
        return self.reads_latent and not self.deterministic

    @property
    def _regularizers(self) -> list[str]:
        chosen = "free_bits", self.mean_norm, self.contrastive, *(self.regularizers or ())
        return [name for name in chosen if name != "none"]

    def _settle(self) -> None:
        self._settle_contrast()
        self._settle_norm()
        names = self.regularizers or []
        if isinstance(names, str) or len(set(self._regularizers)) < len(self._regularizers):
            raise ValueError(f"regularizers must be a list of names that are not in use already; got {names!r}.")
        try:  # as they will be after a reload
            self.regularizers, self.latent_options = json.loads(json.dumps([self.regularizers, self.latent_options]))
        except TypeError as error:
            raise ValueError(f"latent_options and regularizers must hold JSON values: {error}.") from None
        if built_in := {*names} & {*MEAN_NORMS, *CONTRASTS}:
            raise ValueError(f"Choose {min(built_in)!r} with mean_norm or contrastive, and not with regularizers.")

    def _write_card(self, folder: Path, source: str, local: Path | None = None, **options: Any) -> None:
        """How `saving`, which imports no model, gets a card. `local` is a saved copy's card, whose edits are kept."""
        if local is not None and is_model_card(local):
            write_shared_card(folder, self, source, options["tags"], options["earlier"], local)
        else:
            write_card(folder, self, source, **options)

    def _settle_contrast(self) -> None:
        check_choice("contrastive", self.contrastive, CONTRASTS)
        if self.contrastive_weight is None:
            self.contrastive_weight = _CONTRASTIVE_WEIGHTS.get(self.contrastive)
        elif self.contrastive == "none":
            raise ValueError("contrastive_weight has no effect unless contrastive is 'ceae' or 'samples'.")
        else:
            check_number("contrastive_weight", self.contrastive_weight, 0)
        if self.ceae_noise is not None:
            check_number("ceae_noise", self.ceae_noise, 0)
        is_ceae = self.contrastive == "ceae"
        self.posterior = self.posterior or ("point" if is_ceae else "gaussian")
        if is_ceae and self.posterior != "point":
            raise ValueError(f"A CEAE has a code and no posterior. Leave out posterior={self.posterior!r}.")
        if not is_ceae and (self.ceae_noise, self.ceae_momentum) != (None, TextVAEConfig.ceae_momentum):
            raise ValueError("ceae_noise and ceae_momentum have no effect unless contrastive is 'ceae'.")

    def _settle_norm(self) -> None:
        check_choice("mean_norm", self.mean_norm, MEAN_NORMS)
        check_number("logvar_offset", self.logvar_offset)
        scales = [name for name in ("bn_gamma", "bn_target_kl") if getattr(self, name) is not None]
        for name in scales:
            check_positive(name, getattr(self, name))
        if len(scales) > 1:
            raise ValueError("bn_gamma and bn_target_kl both set γ. Give one of them.")
        if self.bn_learned_shift is None:
            self.bn_learned_shift = bool(scales)
        check_flag("bn_learned_shift", self.bn_learned_shift)
        asking = [*scales, *["bn_learned_shift"] * self.bn_learned_shift]
        if asking and self.contrastive == "ceae":
            raise ValueError(f"A CEAE's code has mean 0 and variance 1, which {asking[0]} would change. Leave it out.")
        if asking or self.contrastive == "ceae":
            if self.mean_norm == "layer":
                raise ValueError("A BN-VAE and a CEAE use batch norm, and mean_norm is 'layer'. Set it to 'batch'.")
            self.mean_norm = "batch"


def settings_of(config_class: type[TextVAEConfig], derived: Collection[str] = ()) -> list[str]:
    """The fields that a user chooses for a new model."""
    others = {*derived, *_RECORDS, *SCHEDULED, *(field.name for field in fields(PreTrainedConfig))}
    return [field.name for field in fields(config_class) if field.name not in others]


def check_settings(config_class: type[TextVAEConfig], settings: Mapping[str, Any], derived: Collection[str]) -> None:
    """transformers would accept a misspelt setting in silence."""
    known = settings_of(config_class, derived)
    if unknown := sorted(settings.keys() - known):
        raise ValueError(f"Unknown setting {unknown[0]!r}. The settings are: {', '.join(known)}.")
    for name in _LARGEST.keys() & settings.keys() - ({"latent_size"} if settings.get("wording_tokens") else set()):
        check_integer(name, settings[name], 1, _LARGEST[name])
