"""What `train` needs to know of an architecture, and the architectures that it knows."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, fields
from typing import Any

from transformers import AutoConfig, AutoModel, AutoProcessor

from ..checks import check_choice
from .configuration import settings_of

ARCHITECTURES: dict[str, "Architecture"] = {}
MODEL_TYPES: dict[str, str] = {}  # a configuration's `model_type` -> the name of its architecture


@dataclass
class Recipe:
    """Keyword arguments for the `model`, the `processor` and `VAETrainingArguments` (`training`).

    `encoder` and `decoder` are the Hub ids of any backbones, and `pairs` is that of a CVAE processor's `examples`.
    """

    encoder: str = ""
    decoder: str = ""
    model: dict[str, Any] = field(default_factory=dict)
    processor: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    pairs: str | None = None


class Architecture:
    """A kind of model for `train`. A subclass sets `name`, `model_class` and `processor_class`, and defines `build`."""

    name: str
    model_class: Any
    processor_class: Any
    recipes: Mapping[str, Recipe] = {"fast": Recipe()}
    options: Mapping[str, tuple[Any, str]] = {}  # settings that are no field of the configuration: their type and help
    derived: tuple[str, ...] = ()  # fields that `build` fills in, and a user does not choose
    reads_forms = False  # whether its file is a table of word forms, and not sentences
    most_epochs = 20  # a small file gets fewer steps than the recipe's, since more passes would only memorise it
    built_in_steps = 600  # for a run on the built-in grammar

    def build(self, recipe: Recipe, texts: Iterable[str], args: Any) -> tuple[Any, Any]:
        """A new model and its processor. `texts` goes over the training text once, and `args` are the trainer's."""
        raise NotImplementedError

    def settings(self) -> dict[str, tuple[Any, str]]:
        """What a user may choose for a new model, each with its type and any help beside the configuration's own."""
        config = self.model_class.config_class
        names = settings_of(config, ("beta", *self.derived))  # the schedule would overwrite beta
        return {each.name: (each.type, "") for each in fields(config) if each.name in names} | dict(self.options)

    def choose(self, recipe: Recipe, given: dict[str, Any]) -> None:
        """Put the user's settings into `recipe`, and take out those of its own that they rule out."""
        if any(map(given.get, ("bn_gamma", "bn_target_kl", "bn_learned_shift"))) or given.get("contrastive") == "ceae":
            recipe.model.pop("mean_norm", None)  # these bring batch norm
        recipe.model |= given

    def resume(self, recipe: Recipe, given: dict[str, Any], saved: Any) -> None:
        """Put a checkpoint's settings in place of the recipe's. The trainer refuses a `given` one that differs."""
        recipe.model |= {name: getattr(saved, name) for name in recipe.model - given.keys() if hasattr(saved, name)}


def register_architecture(architecture: type[Architecture]) -> type[Architecture]:
    """A class decorator: `train` then builds this architecture, and `LatentSpace` and the Auto classes open it."""
    name, config = architecture.name, architecture.model_class.config_class
    if any((kind == config.model_type) != (owner == name) for kind, owner in MODEL_TYPES.items()):
        raise ValueError(f"The name {name!r} or the model_type {config.model_type!r} is taken. Choose your own.")
    AutoConfig.register(config.model_type, config)
    AutoModel.register(config, architecture.model_class)
    AutoProcessor.register(config, architecture.processor_class)
    ARCHITECTURES[name], MODEL_TYPES[config.model_type] = architecture(), name
    return architecture


def get_recipe(name: str = "fast", architecture: str = "optimus") -> Recipe:
    """The settings of `optimus-hf train --recipe NAME --architecture …`, as a copy that is yours to change."""
    check_choice("architecture", architecture, ARCHITECTURES)
    check_choice("recipe", name, ARCHITECTURES[architecture].recipes)
    return deepcopy(ARCHITECTURES[architecture].recipes[name])


def flag_of(name: str) -> str:
    """A setting as a message names it."""
    return "--" + name.replace("_", "-")
