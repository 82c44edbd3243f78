"""A dialogue model with another pretrained decoder than its VAE's."""

import os
from typing import Any

import torch

from ...models.optimus import backbones
from ...models.optimus.processing_optimus import OptimusProcessor
from ...models.vocabularies import describe
from .modeling import LATEST, DialogueConfig, OptimusForDialogue

# The included VAEs' DistilGPT-2 keeps to a topic, but too often contradicts itself or mistakes who is speaking.
DEFAULT_DECODER = "HuggingFaceTB/SmolLM2-360M"
_DECODER_PARTS = ("decoder.", "to_memory.", "to_embedding.")
# The decoder starts exactly as it was pretrained. Even empty memory slots take attention, which costs SmolLM2 a fifth
# more nats a reply. At full scale, one step of Adam could move the embeddings by as much as their own size.
_GENTLE = {"injection": "embedding", "position_offset": 0, "latent_scale": 0.1}


def with_decoder(
    model: OptimusForDialogue, processor: Any, name: str | os.PathLike[str]
) -> tuple[OptimusForDialogue, OptimusProcessor]:
    """A model with the same latents, whose decoder has yet to learn to read them. It shares `model`'s encoder."""
    old, hub, name = model.config, model._cache_options, os.path.expanduser(name)
    settings = old.to_dict() | LATEST | _GENTLE | {"decoder": backbones.load_config("decoder", name, **hub)}
    del settings["model_type"]
    config, tokenizer = DialogueConfig(**settings), backbones.load_decoder_tokenizer(name, False, **hub)
    decoder = backbones.load_decoder(name, config.decoder, tokenizer, torch.float32, **hub)
    config.backbones = {"encoder": old.backbone_source("encoder"), "decoder": backbones.describe_source(name, **hub)}
    config.tokenizers = {"encoder": describe(processor.encoder_tokenizer), "decoder": describe(tokenizer)}
    changed = OptimusForDialogue(config, model.cpu().encoder, decoder)
    torch.nn.init.zeros_(changed.get_parameter("to_embedding.weight"))
    kept = {key: weight for key, weight in model.state_dict().items() if not key.startswith(_DECODER_PARTS)}
    changed.load_state_dict(kept, strict=False)
    changed.name_or_path, changed._cache_options = model.name_or_path, hub
    length = min(processor.max_length, backbones.max_positions(config.decoder))
    return changed.eval(), OptimusProcessor(
        tokenizer, processor.encoder_tokenizer, length, processor.encoder_padding_side
    )
