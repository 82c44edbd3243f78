"""Registers every model with `AutoConfig`, `AutoModel` and `AutoProcessor`."""

from transformers import AutoConfig, AutoModel, AutoProcessor

from .optimus.configuration_optimus import OptimusConfig
from .optimus.modeling_optimus import OptimusForVAE
from .optimus.processing_optimus import OptimusProcessor

MODEL_TYPES = (OptimusConfig.model_type,)

AutoConfig.register(OptimusConfig.model_type, OptimusConfig)
AutoModel.register(OptimusConfig, OptimusForVAE)
AutoProcessor.register(OptimusConfig, OptimusProcessor)
