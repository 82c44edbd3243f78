"""Real backbones from the Hub. These tests download about 4 GB and take several minutes."""

import json
import subprocess
import sys

import pytest
import torch
from transformers import AutoModelForCausalLM

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor, get_recipe

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "names",
    [
        ("sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"),
        ("FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M"),
        ("distilbert/distilbert-base-uncased", "EleutherAI/pythia-70m"),
    ],
)
def test_real_backbones(names, make_trainer, tmp_path):
    texts = ["A dog runs.", "The café doesn't open before 9:30."]
    processor = OptimusProcessor.from_encoder_decoder_pretrained(*names)
    batch = processor(texts, return_tensors="pt")
    assert processor.batch_decode(batch.input_ids, skip_special_tokens=True) == texts

    plain = OptimusForVAE.from_encoder_decoder_pretrained(*names, injection="embedding")
    stock = AutoModelForCausalLM.from_pretrained(names[1], dtype=torch.float32)
    found = plain(input_ids=batch.input_ids, latents=torch.zeros(32)).logits
    torch.testing.assert_close(found.softmax(-1), stock(batch.input_ids).logits.softmax(-1), atol=1e-3, rtol=0)

    recipe = get_recipe("fast")
    torch.manual_seed(0)
    model = OptimusForVAE.from_encoder_decoder_pretrained(*names, **recipe.model)
    trainer = make_trainer(model, processor, texts, **recipe.training | {"max_steps": 100})
    trainer.train()
    trainer.save_model()
    space = LatentSpace.from_pretrained(tmp_path / "run")
    learned = space._run.blank(space.encode(texts))
    assert space.decode(learned) == space.decode(learned, use_cache=False) == texts
    unseen = ["Send $250 to Zoë, 你好."]
    assert space.reconstruct(unseen) == unseen


@pytest.mark.parametrize(
    "names",
    [
        ("answerdotai/ModernBERT-base", "HuggingFaceTB/SmolLM2-135M"),
        ("sentence-transformers/all-mpnet-base-v2", "distilbert/distilgpt2"),
        ("google-t5/t5-small", "distilbert/distilgpt2"),
    ],
    ids=["modernbert", "mpnet", "t5"],
)
def test_any_backbone_trains_saves_and_reconstructs(names, make_trainer, tmp_path):
    texts, recipe = ["A dog runs.", "The café doesn't open before 9:30."], get_recipe("fast")
    torch.manual_seed(0)
    model = OptimusForVAE.from_encoder_decoder_pretrained(*names, **recipe.model)
    processor = OptimusProcessor.from_encoder_decoder_pretrained(*names)
    trainer = make_trainer(model, processor, texts, **recipe.training | {"max_steps": 6})
    trainer.train()
    trainer.save_model()
    losses = [entry["nll"] for entry in trainer.state.log_history if "nll" in entry]
    assert losses[-1] < losses[0]
    space = LatentSpace.from_pretrained(tmp_path / "run", device="cpu")
    torch.testing.assert_close(space.encode(texts), LatentSpace(model, processor).encode(texts))
    assert space.reconstruct(texts) == texts


def test_the_built_in_corpus_gives_a_path(cli, tmp_path):
    status, out, _ = cli("train", "--output-dir", tmp_path, "--json")
    path = json.loads(out)["interpolation"]
    assert (status, path[0], path[-1]) == (0, "A girl sang in the garden.", "Two sailors will sleep on the beach.")
    assert len(set(path)) > 2


def test_the_paper_recipe_on_the_base_pair(cli, shared, tmp_path):
    flags = "--recipe", "paper", "--max-steps", 200, "--output-dir", tmp_path
    assert cli("train", shared / "data/snli/train.txt", *flags)[0] == 0
    history = json.loads((tmp_path / "trainer_state.json").read_text())["log_history"]
    logs = [entry for entry in history if "loss" in entry]
    assert logs[3]["beta"] == 0 and logs[3]["loss"] < logs[0]["loss"]  # the loss is comparable only at one beta
    assert logs[-1]["beta"] == 1 and logs[-1]["nll"] < logs[0]["nll"]
    command = [sys.executable, "-m", "optimus_hf", "sample", "--model", tmp_path, "--seed", "0", "--json"]
    samples = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert all(3 <= len(text.split()) <= 40 for text in samples)
