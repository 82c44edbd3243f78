"""Text VAEs for Hugging Face transformers: sentences as points in a smooth space.

The names in `__all__` are the public interface. Submodules are not: they may move between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .latent.interpolation import interpolate
from .latent.posterior import DiagonalGaussian
from .models.auto import OptimusConfig, OptimusForVAE, OptimusProcessor
from .space import LatentSpace

if TYPE_CHECKING:
    from .training.arguments import VAETrainingArguments
    from .training.callbacks import BetaScheduleCallback
    from .training.recipes import get_recipe
    from .training.trainer import VAETrainer

__version__ = "0.1.0"

__all__ = [
    "BetaScheduleCallback",
    "DiagonalGaussian",
    "LatentSpace",
    "OptimusConfig",
    "OptimusForVAE",
    "OptimusProcessor",
    "VAETrainer",
    "VAETrainingArguments",
    "get_recipe",
    "interpolate",
]

# Importing the Trainer takes seconds, which a program that only encodes and decodes should not pay.
_LAZY = {
    "BetaScheduleCallback": ".training.callbacks",
    "VAETrainer": ".training.trainer",
    "VAETrainingArguments": ".training.arguments",
    "get_recipe": ".training.recipes",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
