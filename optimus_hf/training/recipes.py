"""The two recipes: which backbones, which design, which training settings."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from ..checks import check_choice


@dataclass
class Recipe:
    """
    Attributes:
        encoder, decoder: Hub ids of the backbones.
        model: keyword arguments of `OptimusForVAE.from_encoder_decoder_pretrained`.
        processor: keyword arguments of `OptimusProcessor.from_encoder_decoder_pretrained`.
        training: keyword arguments of `VAETrainingArguments`, the length of the run among them.
    """

    encoder: str
    decoder: str
    model: dict[str, Any]
    processor: dict[str, Any]
    training: dict[str, Any]


RECIPES = {
    # docs/training.md gives the reason for each departure from the paper.
    "fast": Recipe(
        encoder="sentence-transformers/all-MiniLM-L6-v2",
        decoder="distilbert/distilgpt2",
        model={
            "latent_size": 256,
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


def get_recipe(name: str = "fast") -> Recipe:
    """The settings of `optimus-hf train --recipe fast` or `paper`, as a copy that is yours to change.

    It has `encoder` and `decoder` (Hub ids), and keyword arguments in `model`, `processor` and `training`.
    """
    check_choice("recipe", name, RECIPES)
    return deepcopy(RECIPES[name])
