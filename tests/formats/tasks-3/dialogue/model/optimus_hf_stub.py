"""Lets the Auto classes find the optimus-hf package, which must be installed."""

from optimus_hf import LstmProcessor
from optimus_hf import LstmVAE
from optimus_hf import LstmVAEConfig
from optimus_hf import OptimusClassifierConfig
from optimus_hf import OptimusConfig
from optimus_hf import OptimusForSequenceClassification
from optimus_hf import OptimusForVAE
from optimus_hf import OptimusProcessor
from optimus_hf import Seq2SeqCVAE
from optimus_hf import Seq2SeqCVAEConfig
from optimus_hf import Seq2SeqCVAEProcessor
