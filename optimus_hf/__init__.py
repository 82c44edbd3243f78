"""Text VAEs for Hugging Face transformers: sentences as points in a smooth space.

The names in `__all__` and in `tasks.__all__` are the public interface. Other submodules may move between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .latent.interpolation import interpolate
from .latent.posterior import DiagonalGaussian
from .models.auto import (
    LstmProcessor,
    LstmVAE,
    LstmVAEConfig,
    OptimusClassifierConfig,
    OptimusConfig,
    OptimusForSequenceClassification,
    OptimusForVAE,
    OptimusProcessor,
    Seq2SeqCVAE,
    Seq2SeqCVAEConfig,
    Seq2SeqCVAEProcessor,
)
from .models.configuration import TextVAEConfig
from .space import LatentSpace

if TYPE_CHECKING:
    from .data.streams import load_sentences
    from .demo.server import launch_demo
    from .evaluation.forms import evaluate_forms
    from .evaluation.prior_fitting import fit_prior
    from .evaluation.probes import evaluate_latent_space
    from .evaluation.report import evaluate_vae
    from .evaluation.samples import evaluate_samples
    from .plots.curves import plot_training
    from .plots.dimensions import plot_kl_per_dimension
    from .plots.latent_map import plot_latent_map
    from .plots.posterior_means import plot_posterior_means
    from .training.arguments import VAETrainingArguments
    from .training.callbacks import BetaScheduleCallback
    from .training.recipes import get_recipe
    from .training.trainer import VAETrainer

__version__ = "0.1.0"

__all__ = [
    "BetaScheduleCallback",
    "DiagonalGaussian",
    "LatentSpace",
    "LstmProcessor",
    "LstmVAE",
    "LstmVAEConfig",
    "OptimusClassifierConfig",
    "OptimusConfig",
    "OptimusForSequenceClassification",
    "OptimusForVAE",
    "OptimusProcessor",
    "Seq2SeqCVAE",
    "Seq2SeqCVAEConfig",
    "Seq2SeqCVAEProcessor",
    "TextVAEConfig",
    "VAETrainer",
    "VAETrainingArguments",
    "evaluate_forms",
    "evaluate_latent_space",
    "evaluate_samples",
    "evaluate_vae",
    "fit_prior",
    "get_recipe",
    "interpolate",
    "launch_demo",
    "load_sentences",
    "plot_kl_per_dimension",
    "plot_latent_map",
    "plot_posterior_means",
    "plot_training",
]

# Importing the Trainer or matplotlib takes seconds, which a program that only encodes and decodes should not pay.
_LAZY = {
    "BetaScheduleCallback": ".training.callbacks",
    "VAETrainer": ".training.trainer",
    "VAETrainingArguments": ".training.arguments",
    "evaluate_forms": ".evaluation.forms",
    "evaluate_latent_space": ".evaluation.probes",
    "evaluate_samples": ".evaluation.samples",
    "evaluate_vae": ".evaluation.report",
    "fit_prior": ".evaluation.prior_fitting",
    "get_recipe": ".training.recipes",
    "launch_demo": ".demo.server",
    "load_sentences": ".data.streams",
    "plot_kl_per_dimension": ".plots.dimensions",
    "plot_latent_map": ".plots.latent_map",
    "plot_posterior_means": ".plots.posterior_means",
    "plot_training": ".plots.curves",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
