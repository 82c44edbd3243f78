"""Which weights a run trains, and at what rate."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn
from transformers import Trainer

from ..models.lora import adapter_layers, attach_lora, merge_adapters
from .arguments import VAETrainingArguments

_EDITOR_RATE = 4  # times that of the other new weights, which a higher one would let disturb the pretrained decoder


def changes_trainable_weights(args: VAETrainingArguments) -> bool:
    return args.freeze_embeddings or (args.encoder_tuning, args.decoder_tuning) != ("full", "full")


def check_tuning(trainer: Trainer) -> None:
    args, model = trainer.args, trainer.model
    if changes_trainable_weights(args) and (trainer.model_init is not None or trainer.optimizer is not None):
        raise ValueError(
            "encoder_tuning, decoder_tuning and freeze_embeddings take effect in train(), too late for model_init "
            "or a ready-made optimizer. Pass model= and optimizer_cls_and_kwargs=, or freeze the weights yourself."
        )
    if changes_trainable_weights(args) and not model._backbones():
        raise ValueError(
            "encoder_tuning, decoder_tuning and freeze_embeddings apply to pretrained backbones, and "
            f"{type(model).__name__} has none. Leave them out."
        )
    if hasattr(model, "peft_config") and "lora" in (args.encoder_tuning, args.decoder_tuning):
        raise ValueError(
            "peft has adapted this model, and its adapter would be saved without a second LoRA. Leave encoder_tuning "
            "and decoder_tuning out, and add those layers to its target_modules."
        )
    if trainer.is_fsdp_enabled and "lora" in (args.encoder_tuning, args.decoder_tuning):
        raise ValueError(
            "Adapters cannot be merged into sharded weights. With FSDP, set encoder_tuning and decoder_tuning to "
            "full or frozen."
        )
    if trainer.is_fsdp_enabled and any(regularizer.keeps_state for regularizer in model.regularizers):
        raise ValueError("A regulariser's state, such as a momentum encoder, cannot be sharded. Train it without FSDP.")


@contextmanager
def tuned(model: Any, args: VAETrainingArguments) -> Iterator[None]:
    """Freeze weights and attach adapters for one run. Afterwards the adapters are merged and the freezing undone."""
    before = [(parameter, parameter.requires_grad) for parameter in model.parameters()]
    adapted = []
    try:
        for role, backbone in model._backbones().items():
            tuning = getattr(args, f"{role}_tuning")
            if tuning == "lora":
                if adapter_layers(backbone):
                    raise ValueError("The backbone already has LoRA adapters. Set its tuning to 'full' to train them.")
                adapted.append(backbone)
                attach_lora(backbone, args.lora_rank, args.lora_alpha)
            elif tuning == "frozen":
                backbone.requires_grad_(False)
            if args.freeze_embeddings:
                backbone.get_input_embeddings().requires_grad_(False)
        yield
    finally:
        if args.gradient_checkpointing and model.supports_gradient_checkpointing:
            # Its name differs across the supported transformers releases.
            getattr(model, "activation_checkpointing_disable", model.gradient_checkpointing_disable)()
            model.disable_input_require_grads()  # its hook would stop the model from being pickled
        for backbone in adapted:
            merge_adapters(backbone)
        for parameter, requires_grad in before:
            parameter.requires_grad_(requires_grad)


def parameter_groups(model: Any, args: VAETrainingArguments, decayed: list[str]) -> list[dict[str, Any]]:
    """The optimiser's groups: pretrained weights, new ones and the editor's, each with or without weight decay."""
    pretrained = {
        id(parameter)
        for backbone in model._backbones().values()
        for name, parameter in backbone.named_parameters()
        if "lora_" not in name
    }
    new_rate = args.new_weights_learning_rate or 0.0
    rates = args.learning_rate, new_rate, _EDITOR_RATE * new_rate
    groups: dict[tuple[int, bool], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            kind = 2 if name.startswith("editor.") else int(id(parameter) not in pretrained)
            groups.setdefault((kind, name in decayed), []).append(parameter)
    return [
        {"params": members, "lr": rates[kind], "weight_decay": args.weight_decay * decays}
        for (kind, decays), members in sorted(groups.items())
    ]
