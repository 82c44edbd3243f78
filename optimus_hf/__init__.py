"""Text VAEs for Hugging Face transformers: sentences as points in a smooth space.

The names in `__all__` and in `tasks.__all__` are the public interface. Other submodules may move between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import launch

# These register the Auto classes and the pipelines. They take seconds, which `optimus-hf --help` should not pay.
if not launch.only_prints_usage():
    with launch.lasting_imports():
        from .latent.interpolation import interpolate
        from .latent.posterior import DiagonalGaussian, Posterior
        from .latent.priors import Prior
        from .latent.registry import register
        from .latent.regularizers import Regularizer
        from .models.architecture import Architecture, Recipe, get_recipe, register_architecture
        from .models.auto import OptimusClassifierConfig, OptimusConfig, OptimusForSequenceClassification
        from .models.base import TextVAE
        from .models.configuration import TextVAEConfig
        from .models.optimus.modeling_optimus import OptimusForVAE
        from .models.optimus.processing_optimus import OptimusProcessor
        from .models.recurrent.configuration_recurrent import LstmVAEConfig, Seq2SeqCVAEConfig
        from .models.recurrent.modeling_cvae import Seq2SeqCVAE
        from .models.recurrent.modeling_lstm import LstmVAE
        from .models.recurrent.processing_cvae import Seq2SeqCVAEProcessor
        from .models.recurrent.processing_lstm import LstmProcessor
        from .space import LatentSpace

# Importing the Trainer or matplotlib takes seconds, which a program that only encodes and decodes should not pay.
if TYPE_CHECKING:
    from .data.splitting import split_documents
    from .data.streams import load_sentences
    from .demo.server import launch_demo
    from .evaluation.forms import evaluate_forms
    from .evaluation.prior_fitting import fit_prior
    from .evaluation.probes import evaluate_latent_space
    from .evaluation.report import evaluate_vae
    from .evaluation.samples import evaluate_samples
    from .exporting import convert_checkpoint, export_model
    from .integrations.vectorizer import SentenceVectorizer
    from .plots.curves import plot_training
    from .plots.dimensions import plot_kl_per_dimension
    from .plots.latent_map import plot_latent_map
    from .plots.posterior_means import plot_posterior_means
    from .training.arguments import VAETrainingArguments
    from .training.callbacks import BetaScheduleCallback
    from .training.run import train
    from .training.trainer import VAETrainer

_ON_FIRST_USE = {
    "split_documents": ".data.splitting",
    "load_sentences": ".data.streams",
    "launch_demo": ".demo.server",
    "evaluate_forms": ".evaluation.forms",
    "fit_prior": ".evaluation.prior_fitting",
    "evaluate_latent_space": ".evaluation.probes",
    "evaluate_vae": ".evaluation.report",
    "evaluate_samples": ".evaluation.samples",
    "convert_checkpoint": ".exporting",
    "export_model": ".exporting",
    "SentenceVectorizer": ".integrations.vectorizer",
    "plot_training": ".plots.curves",
    "plot_kl_per_dimension": ".plots.dimensions",
    "plot_latent_map": ".plots.latent_map",
    "plot_posterior_means": ".plots.posterior_means",
    "VAETrainingArguments": ".training.arguments",
    "BetaScheduleCallback": ".training.callbacks",
    "train": ".training.run",
    "VAETrainer": ".training.trainer",
}

__version__ = "0.1.0"

__all__ = ["DiagonalGaussian", "LatentSpace", "SentenceVectorizer", "interpolate", "launch_demo"]
__all__ += ["Posterior", "Prior", "Regularizer", "TextVAE", "TextVAEConfig", "register"]
__all__ += ["OptimusConfig", "OptimusForVAE", "OptimusProcessor"]
__all__ += ["OptimusClassifierConfig", "OptimusForSequenceClassification"]
__all__ += ["LstmProcessor", "LstmVAE", "LstmVAEConfig", "Seq2SeqCVAE", "Seq2SeqCVAEConfig", "Seq2SeqCVAEProcessor"]
__all__ += ["Architecture", "Recipe", "get_recipe", "register_architecture"]
__all__ += ["BetaScheduleCallback", "VAETrainer", "VAETrainingArguments", "fit_prior", "train"]
__all__ += ["convert_checkpoint", "export_model", "load_sentences", "split_documents"]
__all__ += ["evaluate_forms", "evaluate_latent_space", "evaluate_samples", "evaluate_vae"]
__all__ += ["plot_kl_per_dimension", "plot_latent_map", "plot_posterior_means", "plot_training"]


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return getattr(import_module(_ON_FIRST_USE[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
