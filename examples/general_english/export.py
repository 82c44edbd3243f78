"""Joins the trained parts, adds the directions, the embedder and the prior, and saves a quantized delta."""

import argparse
import json
import random
from pathlib import Path

import cues
import torch
import written
from corpora import read_lines
from safetensors.torch import load_file
from train_rewriter import KINDS
from transformers import AutoModel, GenerationConfig

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor, fit_prior
from optimus_hf.models.optimus.typography import typography_of
from optimus_hf.saving.stub import remove_stub

NAMED = ("past", "present", "future", "positive", "negative", "negation", "affirmation", "plural")
PRIOR_SENTENCES, COMPONENTS = 8_000, 4
CREDITS = {
    "data": "SNLI, WikiSplit, Common Voice and 21 sources of prose, credited in the card of general-english",
    "earlier_data": None,
    "continued_from": "everyday-english",
    "metadata": {"license": "cc-by-sa-4.0", "language": ["en"], "datasets": ["stanfordnlp/snli"]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vae", help="the output of train.sh")
    parser.add_argument("editor", help="the output of train_editor.py")
    parser.add_argument("rewriter", type=Path, help="the output of train_rewriter.py")
    parser.add_argument("pairs", type=Path, help="the output of build_pairs.py")
    parser.add_argument("everyday", type=Path, help="the sentences to fit the prior to")
    parser.add_argument("destination", type=Path, help="a new folder")
    args = parser.parse_args()
    if args.destination.exists():
        parser.error(f"{args.destination} already exists. Choose another name.")
    rows = list(map(json.loads, read_lines(args.pairs)))
    phrases = json.dumps(written.phrasebook(), separators=(",", ":")).encode()
    processor = OptimusProcessor.from_pretrained(args.editor)
    opinions = sorted({token for ids in processor(written.opinion_phrases())["input_ids"] for token in ids[1:-1]})
    config = OptimusForVAE.config_class.from_pretrained(args.editor)
    encoder = config.backbone_source("encoder")
    model = OptimusForVAE.from_pretrained(
        args.vae,
        latent_size=config.latent_size,
        wording_tokens=config.wording_tokens,
        directions=list(NAMED),
        rewrites=KINDS,
        rewrite_cues=2 * len(cues.SIDES),
        opinion_tokens=len(opinions),
        typography=typography_of(processor.tokenizer),
        phrasebook_bytes=len(phrases),
        embedder_vocabulary=config.encoder.vocab_size,
        ignore_mismatched_sizes=True,
    )
    model.generation_config = GenerationConfig.from_pretrained(args.vae)  # it took on the settings above
    model.config.training_run |= CREDITS
    model.editor = OptimusForVAE.from_pretrained(args.editor).editor
    pretrained = AutoModel.from_pretrained(encoder["name"], revision=encoder["revision"], add_pooling_layer=False)
    model.embedder.load_state_dict(pretrained.state_dict())
    trained = load_file(args.rewriter / "model.safetensors") | {
        "phrasebook": torch.tensor([*phrases], dtype=torch.uint8)
    }
    trained["opinion_tokens"] = torch.tensor(opinions)
    model.rewriter.load_state_dict({name.removeprefix("rewriter."): weight for name, weight in trained.items()})
    space = LatentSpace(model, processor)
    moves = cues.moves(space, rows)
    model.cues.load_state_dict(cues.cue_weights(moves, KINDS))
    model.directions = torch.stack([cues.directions(moves)[name] for name in NAMED])
    sentences = random.Random(0).sample(read_lines(args.everyday), PRIOR_SENTENCES)
    fit_prior(model, space.processor, sentences, components=COMPONENTS)
    space.save_pretrained(args.destination, delta=True, quantize=True)
    remove_stub(args.destination)


if __name__ == "__main__":
    main()
