"""Uses of a trained latent space. The names in `__all__` are public, and the submodules are not."""

from importlib import import_module
from typing import Any

# Each name's module is imported on first use, as some need the Trainer.
_MODULES: dict[str, str] = {
    "LabelConditional": ".label_conditional",
    "OptimusForSequenceClassification": "..models.auto",
    "SentenceClassifier": ".classification",
    "few_label_curve": ".few_labels",
    "plot_feature_maps": "..plots.latent_map",
    "plot_few_label_curves": "..plots.few_labels",
    "Responder": ".dialogue.responder",
}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(_MODULES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
