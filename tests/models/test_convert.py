import json
import shutil

import pytest
import torch
from tiny import INJECTIONS, save_original

from optimus_hf import OptimusForVAE, OptimusProcessor


@pytest.mark.parametrize("injection", INJECTIONS)
def test_parity_with_the_original_code(shared, cli, tmp_path, injection):
    status, out, _ = cli("convert", shared / "reference/checkpoint-100", tmp_path, "--injection", injection, "--json")
    assert status == 0
    assert json.loads(out)["latent_size"] == 8 and json.loads(out)["injection"] == injection
    model, processor = OptimusForVAE.from_pretrained(tmp_path), OptimusProcessor.from_pretrained(tmp_path)
    rows = [json.loads(line) for line in (shared / "reference/expected.jsonl").read_text("utf-8").splitlines()]
    texts = [row["text"] for row in rows]

    unpadded = processor(texts, padding=False)
    assert unpadded.encoder_input_ids == [row["encoder_ids"] for row in rows]
    assert unpadded.input_ids == [row["decoder_ids"] for row in rows]

    batch = processor(texts, return_tensors="pt")
    posterior = model.encode(**batch)
    output = model(**batch, latents=posterior.mean)
    for found, expected, tolerance in (
        (posterior.mean, [row["mean"] for row in rows], 1e-4),
        (posterior.logvar, [row["logvar"] for row in rows], 1e-4),
        (output.kl, [row["kl"] for row in rows], 1e-4),
        (output.nll, [row[injection]["nll_at_mean"] for row in rows], 1e-3),
    ):
        torch.testing.assert_close(found, torch.tensor(expected), atol=tolerance, rtol=0)
    greedy = model.generate(latents=posterior.mean, max_new_tokens=12)
    assert greedy[:, 1:].tolist() == [row[injection]["greedy_ids"] for row in rows]


class Payload:
    """Creates a file when unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.fixture
def original(backbone, tmp_path):
    """A tiny checkpoint in the original layout, whose argument files would leave a mark if they were unpickled."""
    folder = save_original(backbone("bert"), backbone("gpt2"), tmp_path / "checkpoint-7")
    for part in folder.iterdir():
        torch.save(Payload(tmp_path / "mark"), part / "training_encoder_args.bin")
    return folder


@pytest.fixture
def convert(cli, original, backbone, tmp_path):
    tokenizers = "--encoder-tokenizer", backbone("bert"), "--decoder-tokenizer", backbone("gpt2")
    return lambda *flags: cli("convert", original, tmp_path / "new", *tokenizers, *flags)


def test_pickled_code_never_runs(convert, original, tmp_path):
    assert convert()[0] == 0
    assert OptimusForVAE.from_pretrained(tmp_path / "new").config.latent_size == 5
    torch.save({"linear.weight": Payload(tmp_path / "mark")}, original / "checkpoint-encoder-7/pytorch_model.bin")
    status, _, error = convert("--overwrite")
    assert status == 2 and "never loaded" in error
    assert not (tmp_path / "mark").exists()


def test_an_existing_model_is_kept(convert):
    assert convert()[0] == 0
    status, _, error = convert()
    assert status == 2 and "--overwrite" in error


def test_the_wrong_tokenizer_is_refused(convert, backbone):
    status, _, error = convert("--encoder-tokenizer", backbone("roberta"))
    assert status == 2 and "--encoder-tokenizer" in error


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "0 checkpoint-decoder-N folders"),
        (lambda part: (part / "pytorch_model.bin").unlink(), "is missing"),
        (lambda part: (part / "pytorch_model.bin").write_text("version https://git-lfs"), "damaged"),
        (lambda part: torch.save({}, part / "pytorch_model.bin"), "lacks the weight"),
        (lambda part: (part / "config.json").write_text('{"n_embd": 8, "n_head": 2}'), "do not fit"),
    ],
)
def test_a_damaged_checkpoint_is_refused(convert, original, tmp_path, damage, message):
    damage(original / "checkpoint-decoder-7")
    status, _, error = convert()
    assert status == 2 and message in error
    assert not (tmp_path / "new").exists()


def test_an_unconverted_checkpoint_is_recognised(cli, original):
    status, _, error = cli("sample", "--model", original)
    assert status == 2 and "optimus-hf convert" in error
