"""Two recipes for each architecture: which backbones, which design, which training settings."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from ..checks import check_choice


@dataclass
class Recipe:
    """
    Attributes:
        encoder, decoder: Hub ids of the backbones. They are empty for a recurrent model.
        model: keyword arguments of `OptimusForVAE.from_encoder_decoder_pretrained`, or of `from_processor`.
        processor: keyword arguments of the method that builds the processor.
        training: keyword arguments of `VAETrainingArguments`, the length of the run among them.
        pairs: for a CVAE, the `pairs` of its processor's `examples`.
    """

    encoder: str
    decoder: str
    model: dict[str, Any]
    processor: dict[str, Any]
    training: dict[str, Any]
    pairs: str | None = None


RECIPES = {
    # docs/training.md gives the reason for each departure from the paper.
    "fast": Recipe(
        encoder="sentence-transformers/all-MiniLM-L6-v2",
        decoder="distilbert/distilgpt2",
        model={
            "learned_size": 256,
            "wording_tokens": 127,
            "pooling": "mean",
            "memory_slots": 4,
            "mean_norm": "layer",
            "logvar_offset": -2.0,
            "initializer_range": 0.05,
            "injection_initializer_range": 0.002,
            "dropout": 0.0,
        },
        processor={},
        training={
            "max_steps": 1000,
            "per_device_train_batch_size": 16,
            "learning_rate": 5e-5,
            "new_weights_learning_rate": 7e-4,
            "lr_scheduler_type": "linear",
            "warmup_steps": 0.05,
            "decoder_tuning": "lora",
            "freeze_embeddings": True,
            "beta_max": 0.05,
            "metric_for_best_model": "reconstruction",  # at so small a beta, the ELBO mostly measures the KL
        },
    ),
    # The original's language-modelling run. It has 5 sentences on each of 2 GPUs, so one device takes 10.
    "paper": Recipe(
        encoder="google-bert/bert-base-cased",
        decoder="openai-community/gpt2",
        model={"latent_size": 32, "injection": "both", "add_boundary_tokens": True},
        processor={"add_boundary_tokens": True},
        training={
            "num_train_epochs": 1,
            "per_device_train_batch_size": 10,
            "learning_rate": 5e-5,
            "adam_epsilon": 1e-8,
            "weight_decay": 0.0,
            "lr_scheduler_type": "linear",
            "warmup_steps": 0,
            "max_grad_norm": 1.0,
            "beta_schedule": "cyclical",
            "beta_max": 1.0,
            "kl_threshold": 0.5,
            "length_weighted_loss": True,
        },
    ),
}
_RECURRENT: dict[str, dict[str, tuple[dict[str, Any], dict[str, Any]]]] = {
    "lstm": {
        "fast": (
            {"latent_size": 32, "tie_word_embeddings": True, "dropout": 0.2, "logvar_offset": -2.0},
            {
                "lr_scheduler_type": "cosine",
                "max_steps": 3000,
                "per_device_train_batch_size": 32,
                "learning_rate": 3e-3,
                "warmup_steps": 0.02,
                "beta_max": 0.2,
                "metric_for_best_model": "reconstruction",
            },
        ),
        # Bowman's sizes for the Penn Treebank. The paper names no optimiser and no length of run.
        "paper": (
            {
                "embedding_size": 353,
                "hidden_size": 191,
                "latent_size": 13,
                "word_dropout": 0.38,
                "dropout": 0.0,
                "latent_every_step": False,
            },
            {
                "num_train_epochs": 10,
                "per_device_train_batch_size": 32,
                "learning_rate": 1e-3,
                "beta_schedule": "sigmoid",
            },
        ),
    },
    "cvae": {
        "fast": (
            {},
            {
                "lr_scheduler_type": "cosine",
                "beta_schedule": "linear",
                "max_steps": 7000,
                "per_device_train_batch_size": 64,
                "learning_rate": 3e-3,
                "warmup_steps": 0.3,
                "beta_max": 0.02,
                "bf16": False,
                "metric_for_best_model": "conversion_accuracy",
            },
        ),
        # The lab report's. It does not say how the loss is reduced, and a mean over letters is the likeliest.
        "paper": (
            {"latent_every_step": False},
            {
                "num_train_epochs": 500,
                "per_device_train_batch_size": 4,
                "optim": "sgd",
                "learning_rate": 0.05,
                "lr_scheduler_type": "constant",
                "max_grad_norm": 0.0,
                "beta_schedule": "linear",
                "beta_max": 0.25,
                "length_weighted_loss": True,
                "final_teacher_forcing": 0.0,
                "bf16": False,
            },
        ),
    },
}
_CVAE_PAIRS = {"fast": "any", "paper": "self"}


def get_recipe(name: str = "fast", architecture: str = "optimus") -> Recipe:
    """The settings of `optimus-hf train --recipe fast` or `paper`, as a copy that is yours to change.

    It has `encoder` and `decoder` (Hub ids), and keyword arguments in `model`, `processor` and `training`.
    `architecture` is `"optimus"`, `"lstm"` or `"cvae"`.
    """
    check_choice("recipe", name, RECIPES)
    check_choice("architecture", architecture, ("optimus", *_RECURRENT))
    if architecture == "optimus":
        return deepcopy(RECIPES[name])
    model, training = deepcopy(_RECURRENT[architecture][name])
    return Recipe("", "", model, {}, training, _CVAE_PAIRS[name] if architecture == "cvae" else None)
