"""How `train` builds the recurrent models."""

from collections.abc import Iterable
from typing import Any

from ..architecture import Architecture, Recipe, register_architecture
from ..optimus.backbones import load_tokenizer
from .configuration_recurrent import LstmVAEConfig
from .modeling_cvae import Seq2SeqCVAE
from .modeling_lstm import LstmVAE
from .processing_cvae import Seq2SeqCVAEProcessor
from .processing_lstm import VOCAB_SIZE, LstmProcessor

_OF_THE_TOKENIZER = ("vocab_size", "vocabulary_hash", "pad_token_id", "bos_token_id", "eos_token_id", "unk_token_id")
_FAST = {"learning_rate": 3e-3, "lr_scheduler_type": "cosine"}


@register_architecture
class Lstm(Architecture):
    name, model_class, processor_class, derived = "lstm", LstmVAE, LstmProcessor, _OF_THE_TOKENIZER
    recipes = {
        "fast": Recipe(
            model={"latent_size": 32, "tie_word_embeddings": True, "dropout": 0.2, "logvar_offset": -2.0},
            training=_FAST
            | {"max_steps": 3000, "per_device_train_batch_size": 32, "warmup_steps": 0.02}
            | {"beta_max": 0.2, "metric_for_best_model": "reconstruction"},
        ),
        # Bowman's sizes for the Penn Treebank. The paper names no optimiser and no length of run.
        "paper": Recipe(
            model={"embedding_size": 353, "hidden_size": 191, "latent_size": 13, "latent_every_step": False}
            | {"word_dropout": 0.38, "dropout": 0.0},
            training={"num_train_epochs": 10, "per_device_train_batch_size": 32}
            | {"learning_rate": 1e-3, "beta_schedule": "sigmoid"},
        ),
    }
    options = {
        "vocab_size": (int, f"how many of the file's words to keep (default: {VOCAB_SIZE})"),
        "tokenizer": (str, "a folder or Hub id, in place of a vocabulary from the file"),
    }

    def choose(self, recipe: Recipe, given: dict[str, Any]) -> None:
        if "vocab_size" in given and "tokenizer" in given:
            raise ValueError("--tokenizer brings its own vocabulary. Leave out --vocab-size.")
        if len({given.get(name, getattr(LstmVAEConfig, name)) for name in ("embedding_size", "hidden_size")}) > 1:
            recipe.model.pop("tie_word_embeddings", None)
        super().choose(recipe, given)
        recipe.processor |= {name: recipe.model.pop(name) for name in ("vocab_size", "tokenizer") if name in given}

    def build(self, recipe: Recipe, texts: Iterable[str], args: Any) -> tuple[Any, Any]:
        if "tokenizer" in recipe.processor:
            processor = LstmProcessor(load_tokenizer(recipe.processor["tokenizer"]))
        else:
            processor = LstmProcessor.from_corpus(texts, **recipe.processor)
        return LstmVAE.from_processor(processor, **recipe.model), processor


@register_architecture
class Cvae(Architecture):
    name, model_class, processor_class, derived = "cvae", Seq2SeqCVAE, Seq2SeqCVAEProcessor, _OF_THE_TOKENIZER
    recipes = {
        "fast": Recipe(
            training=_FAST
            | {"max_steps": 7000, "per_device_train_batch_size": 64, "warmup_steps": 0.3, "bf16": False}
            | {"beta_schedule": "linear", "beta_max": 0.02, "metric_for_best_model": "conversion_accuracy"},
            pairs="any",
        ),
        # The lab report's. It does not say how the loss is reduced, and a mean over letters is the likeliest.
        "paper": Recipe(
            model={"latent_every_step": False},
            training={"num_train_epochs": 500, "per_device_train_batch_size": 4, "bf16": False}
            | {"optim": "sgd", "learning_rate": 0.05, "lr_scheduler_type": "constant", "max_grad_norm": 0.0}
            | {"beta_schedule": "linear", "beta_max": 0.25, "length_weighted_loss": True, "final_teacher_forcing": 0.0},
            pairs="self",
        ),
    }
    options = {"conditions": (str, "the names of the table's columns, with commas between them")}
    reads_forms, most_epochs = True, 100

    def build(self, recipe: Recipe, texts: Iterable[str], args: Any) -> tuple[Any, Any]:
        recipe.model.pop("conditions", None)  # they named the columns, and the processor has them from the table
        processor = Seq2SeqCVAEProcessor.from_words(texts, **recipe.processor)
        return Seq2SeqCVAE.from_processor(processor, **recipe.model), processor
