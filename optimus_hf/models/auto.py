"""Registers every model with `AutoConfig`, `AutoModel` and `AutoProcessor`."""

from transformers import AutoConfig, AutoModel, AutoProcessor

from .optimus.configuration_optimus import OptimusConfig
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
