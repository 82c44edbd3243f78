import json
import runpy
import sys
from pathlib import Path

import pytest
import torch
from tiny import CORPUS, SENTENCES
from transformers import AutoTokenizer, XLNetLMHeadModel

from optimus_hf import LatentSpace, VAETrainer


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples/xlnet/run_xlnet.py"))


@pytest.fixture
def run(example, backbone, monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("\n".join([*CORPUS[::9], "dog " * 60]))

    def run(*flags, file="in.txt"):
        common = "--output_dir", "out", "--decoder", backbone("gpt2"), "--vae_eval_sentences", 8, "--use_cpu"
        monkeypatch.setattr(sys, "argv", ["run_xlnet.py", file, *map(str, common + flags)])
        example["main"]()
        return json.loads(Path("out/results.json").read_text())

    return run


@pytest.mark.slow
def test_the_example_lowers_its_loss_and_leaves_a_vae(run, backbone, monkeypatch):
    trainers, save = [], VAETrainer.save_model
    monkeypatch.setattr(VAETrainer, "save_model", lambda self: trainers.append(self) or save(self))
    results = run("--xlnet", backbone("xlnet"), "--xlnet_steps", 100, "--learning_rate", 1e-2, "--vae_steps", 40)
    assert results["permutation_loss_after"] < 0.9 * results["unigram_loss"] < results["permutation_loss_before"]

    [trainer] = trainers
    logs = [entry["nll"] for entry in trainer.state.log_history if "nll" in entry]
    assert logs[-1] < 0.97 * logs[0]
    space = LatentSpace.from_pretrained("out/vae", device="cpu")
    adapted = XLNetLMHeadModel.from_pretrained("out/xlnet").get_input_embeddings().weight
    assert torch.equal(space.model.encoder.get_input_embeddings().weight, adapted)  # the recipe freezes them
    codes = space.encode(SENTENCES)
    assert torch.equal(codes, LatentSpace(trainer.model, trainer.processing_class).encode(SENTENCES))
    torch.testing.assert_close(codes, torch.stack([space.encode(text) for text in SENTENCES]), atol=1e-4, rtol=0)


def test_from_scratch_and_the_same_masks_before_and_after(run, capsys):
    sizes = "--hidden_size", 16, "--layers", 1, "--xlnet_steps", 2, "--vae_steps", 1
    results = run("--from_scratch", *sizes, "--learning_rate", 1e-12)
    assert results["permutation_loss_after"] == pytest.approx(results["permutation_loss_before"], abs=1e-6)
    assert "left out: 1 over 40 tokens" in capsys.readouterr().out
    tokenizer = LatentSpace.from_pretrained("out/vae").processor.encoder_tokenizer
    assert tokenizer.decode(tokenizer("A dog ☃").input_ids).replace(" ", "") == "Adog<unk><sep><cls>"


def test_a_target_reads_earlier_targets_and_never_itself_or_padding(example, backbone):
    tokenizer = AutoTokenizer.from_pretrained(backbone("xlnet"))
    model = XLNetLMHeadModel.from_pretrained(backbone("xlnet"))
    torch.manual_seed(0)
    batch = example["PermutationCollator"](tokenizer)([{"input_ids": ids} for ids in tokenizer(SENTENCES).input_ids])
    ids, logits = batch.pop("input_ids"), lambda ids: model(ids, **batch).logits
    scored, positions = batch["labels"] != -100, batch["target_mapping"].argmax(-1)
    assert torch.equal(ids.gather(1, positions)[scored], batch["labels"][scored])
    before = logits(ids)
    assert torch.equal(before[scored], logits(ids.masked_fill(batch["attention_mask"] == 0, 9))[scored])
    first_changed = ids.scatter(1, positions[:, :1], tokenizer.unk_token_id)
    moved = (logits(first_changed) != before).any(-1)
    comes_later = batch["perm_mask"][torch.arange(len(ids))[:, None], positions, positions[:, :1]] == 0
    assert torch.equal(moved[scored], comes_later[scored])
    assert moved[scored].any() and not moved[:, 0][scored[:, 0]].any()


def test_a_one_word_batch_always_has_a_target(example, backbone):
    tokenizer = AutoTokenizer.from_pretrained(backbone("xlnet"))
    collator, ids = example["PermutationCollator"](tokenizer), tokenizer("dog").input_ids
    assert len(ids) % 2
    assert all(collator([{"input_ids": ids}])["labels"].tolist() == [ids[:1]] for _ in range(20))


def test_mistakes_are_refused_before_training(run, backbone, capsys):
    def refusal(*flags, **file):
        with pytest.raises(SystemExit):
            run(*flags, **file)
        return capsys.readouterr().err.split("error:")[-1]

    xlnet = "--xlnet", backbone("xlnet")
    assert "needs an XLNet" in refusal("--xlnet", backbone("bert"))
    assert "cannot be the decoder" in refusal(*xlnet, "--decoder", backbone("bert"))
    assert "raise --max_length" in refusal(*xlnet, "--max_length", 3)
    assert "above 0" in refusal(*xlnet, "--vae_steps", 0)
    assert "absent.txt" in refusal(*xlnet, file="absent.txt")
    assert not Path("out").exists()
    assert "not an empty folder" in refusal(*xlnet, "--output_dir", ".")
