"""Registers the package's architectures and its classifier, with `train`, the Auto classes and `pipeline`."""

from importlib import import_module

from transformers import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING, AutoConfig, AutoModel

from . import pipelines  # noqa: F401  (they register themselves)
from .optimus.configuration_classifier import OptimusClassifierConfig
from .optimus.configuration_optimus import OptimusConfig
from .optimus.modeling_classifier import OptimusForSequenceClassification

for _folder in ("optimus", "recurrent"):
    import_module(f".{_folder}.architecture", __package__)

AutoConfig.register(OptimusClassifierConfig.model_type, OptimusClassifierConfig)
AutoModel.register(OptimusClassifierConfig, OptimusForSequenceClassification)
# The classifier also opens a VAE's folder, and the Auto class's `register` allows a model only its own configuration.
for _source in (OptimusClassifierConfig, OptimusConfig):
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING.register(_source, OptimusForSequenceClassification)
