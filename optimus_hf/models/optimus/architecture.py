"""How `train` builds an Optimus model."""

import logging
from collections.abc import Iterable
from typing import Any

from ..architecture import Architecture, Recipe, flag_of, register_architecture
from .configuration_optimus import NO_ADDITIONS
from .modeling_optimus import OptimusForVAE
from .processing_optimus import OptimusProcessor

logger = logging.getLogger(__name__)

_WORDING = ("learned_size", "wording_tokens")
RECIPES = {
    # docs/guides/training.md gives the reason for each departure from the paper.
    "fast": Recipe(
        encoder="sentence-transformers/all-MiniLM-L6-v2",
        decoder="distilbert/distilgpt2",
        model={"learned_size": 256, "wording_tokens": 127, "pooling": "mean", "memory_slots": 4, "mean_norm": "layer"}
        | {"logvar_offset": -2.0, "initializer_range": 0.05, "injection_initializer_range": 0.002, "dropout": 0.0},
        training={"max_steps": 1000, "per_device_train_batch_size": 16, "warmup_steps": 0.05}
        | {"learning_rate": 5e-5, "new_weights_learning_rate": 7e-4, "lr_scheduler_type": "linear"}
        | {"decoder_tuning": "lora", "freeze_embeddings": True}
        | {"beta_max": 0.05, "metric_for_best_model": "reconstruction"},  # at this beta, the ELBO mostly measures KL
    ),
    # The original's language-modelling run. It has 5 sentences on each of 2 GPUs, so one device takes 10.
    "paper": Recipe(
        encoder="google-bert/bert-base-cased",
        decoder="openai-community/gpt2",
        model={"latent_size": 32, "injection": "both", "add_boundary_tokens": True},
        processor={"add_boundary_tokens": True},
        training={"num_train_epochs": 1, "per_device_train_batch_size": 10, "warmup_steps": 0}
        | {"learning_rate": 5e-5, "lr_scheduler_type": "linear"}
        | {"adam_epsilon": 1e-8, "weight_decay": 0.0, "max_grad_norm": 1.0}
        | {"beta_schedule": "cyclical", "beta_max": 1.0, "kl_threshold": 0.5, "length_weighted_loss": True},
    ),
}


@register_architecture
class Optimus(Architecture):
    name, model_class, processor_class, recipes = "optimus", OptimusForVAE, OptimusProcessor, RECIPES
    options = {
        "encoder": (str, "a Hub id or folder of any model that gives hidden states, such as BERT, MPNet or T5"),
        "decoder": (str, "a Hub id or folder of a causal language model, such as GPT-2, Llama or Qwen"),
        "latent_size": (int, "the length of a latent vector, in a model with no wording"),
        "learned_size": (int, "the length of the learned part, beside a wording"),
        "dropout": (float, "one rate in place of the model's dropout rates"),
    }
    derived, built_in_steps = ("backbones", *NO_ADDITIONS), 150

    def choose(self, recipe: Recipe, given: dict[str, Any]) -> None:
        wording = next(filter(given.get, _WORDING), None)
        if wording and "latent_size" in given:
            raise ValueError(f"--latent-size makes a plain model. For {flag_of(wording)}, leave it out.")
        if wording and "latent_size" in recipe.model:
            recipe.model["learned_size"] = recipe.model.pop("latent_size")
        super().choose(recipe, given)
        recipe.encoder = recipe.model.pop("encoder", recipe.encoder)
        recipe.decoder = recipe.model.pop("decoder", recipe.decoder)

    def resume(self, recipe: Recipe, given: dict[str, Any], saved: Any) -> None:
        if "latent_size" not in given:  # it follows from the two sizes, whether or not the recipe has a wording now
            recipe.model.pop("latent_size", None)
            recipe.model = dict.fromkeys(_WORDING) | recipe.model
        super().resume(recipe, given, saved)

    def build(self, recipe: Recipe, texts: Iterable[str], args: Any) -> tuple[Any, Any]:
        if recipe.model.get("add_boundary_tokens") and (args.freeze_embeddings or args.decoder_tuning != "full"):
            logger.info("The decoder keeps its own start and end tokens: added ones cannot learn in frozen embeddings.")
            recipe.model["add_boundary_tokens"] = recipe.processor["add_boundary_tokens"] = False
        names = recipe.encoder, recipe.decoder
        processor = OptimusProcessor.from_encoder_decoder_pretrained(*names, **recipe.processor)
        return OptimusForVAE.from_encoder_decoder_pretrained(*names, **recipe.model), processor
