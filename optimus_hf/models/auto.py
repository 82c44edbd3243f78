"""Registers every model with `AutoConfig`, `AutoModel` and `AutoProcessor`, and the classifier with its Auto class."""

from transformers import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING, AutoConfig, AutoModel, AutoProcessor

from .optimus.configuration_classifier import OptimusClassifierConfig
from .optimus.configuration_optimus import OptimusConfig
from .optimus.modeling_classifier import OptimusForSequenceClassification
from .optimus.modeling_optimus import OptimusForVAE
from .optimus.processing_optimus import OptimusProcessor
from .recurrent.configuration_recurrent import LstmVAEConfig, Seq2SeqCVAEConfig
from .recurrent.modeling_cvae import Seq2SeqCVAE
from .recurrent.modeling_lstm import LstmVAE
from .recurrent.processing_cvae import Seq2SeqCVAEProcessor
from .recurrent.processing_lstm import LstmProcessor

ARCHITECTURES = {
    "optimus": (OptimusConfig, OptimusForVAE, OptimusProcessor),
    "lstm": (LstmVAEConfig, LstmVAE, LstmProcessor),
    "cvae": (Seq2SeqCVAEConfig, Seq2SeqCVAE, Seq2SeqCVAEProcessor),
}
# The architecture of each model type.
MODEL_TYPES = {config.model_type: name for name, (config, _, _) in ARCHITECTURES.items()}

for _config, _model, _processor in ARCHITECTURES.values():
    AutoConfig.register(_config.model_type, _config)
    AutoModel.register(_config, _model)
    AutoProcessor.register(_config, _processor)

AutoConfig.register(OptimusClassifierConfig.model_type, OptimusClassifierConfig)
AutoModel.register(OptimusClassifierConfig, OptimusForSequenceClassification)
# The classifier also opens a VAE's folder, and the Auto class's `register` allows a model only its own configuration.
for _source in (OptimusClassifierConfig, OptimusConfig):
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING.register(_source, OptimusForSequenceClassification)
