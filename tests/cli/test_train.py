import json
import os
import re
from dataclasses import fields

import pytest
from safetensors import SafetensorError
from tiny import SENTENCES, assert_same_weights

from optimus_hf import LatentSpace, OptimusForVAE, VAETrainingArguments, get_recipe
from optimus_hf.training.run import _where_it_changes


@pytest.fixture
def train(cli, backbone, tmp_path, monkeypatch):
    """`optimus-hf train` on tiny backbones, in a folder that holds in.txt."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text("\n".join(SENTENCES))

    def train(*argv, steps=3):
        new = [] if "--model" in argv else ["--encoder", backbone("bert"), "--decoder", backbone("gpt2")]
        length = [] if steps is None else ["--max-steps", steps]
        return cli("train", "--output-dir", "out", *new, *length, *argv)

    return train


def saved(name, folder="out"):
    with open(f"{folder}/{name}") as file:
        return json.load(file)


def test_the_default_recipe_leaves_a_vae(train, tmp_path):
    status, out, _ = train("in.txt", "--eval-file", "in.txt", "--latent-size", 12, "--json", steps=8)
    metrics = json.loads(out)
    assert status == 0 and {"train_loss", "nll", "kl", "beta", "eval_loss"} <= metrics.keys()
    assert metrics["steps"] == saved("trainer_state.json")["global_step"] == 8
    assert metrics["beta"] == saved("config.json")["beta"] > 0
    assert LatentSpace.from_pretrained("out").encode("A dog").shape == (12,)
    assert not list(tmp_path.glob("out/checkpoint-*")) and not list(tmp_path.glob("out/lora*"))


def test_the_paper_recipe_is_the_originals(train):
    assert train("in.txt", "--recipe", "paper", steps=None)[0] == 0
    expected = {
        "latent_size": 32,
        "injection": "both",
        "pooling": "pooler",
        "memory_slots": 1,
        "shared_key_value": True,
        "position_offset": 1,
        "mean_norm": "none",
        "logvar_offset": 0,
        "beta": 1,
        "kl_threshold": 0.5,
        "length_weighted_loss": True,
    }
    assert expected.items() <= saved("config.json").items()
    assert saved("trainer_state.json")["epoch"] == 1
    tokenizer = LatentSpace.from_pretrained("out").processor.tokenizer
    assert tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))[-3:]) == ["<PAD>", "<BOS>", "<EOS>"]


def test_with_no_file_it_ends_with_an_interpolation(train):
    status, out, _ = train()
    assert status == 0 and out.splitlines()[-8].startswith('From "A girl sang')
    assert "It ended at reconstruction loss " in out and "nll" not in out


def test_kernel_caches_are_sized_before_the_model_first_runs(train, monkeypatch):
    monkeypatch.delenv("LRU_CACHE_CAPACITY", raising=False)
    sizes, encode = [], OptimusForVAE.encode

    def noting(*args, **kwargs):
        sizes.append(os.environ.get("LRU_CACHE_CAPACITY"))
        return encode(*args, **kwargs)

    monkeypatch.setattr(OptimusForVAE, "encode", noting)
    assert train("in.txt")[0] == 0
    assert sizes[0] == "16" and "LRU_CACHE_CAPACITY" not in os.environ


def test_how_long_a_run_is(train, tmp_path):
    (tmp_path / "few.csv").write_text("text,label\nA dog,x\nA girl,y\n")
    status, out, error = train("few.csv", "--json", steps=None)
    assert (status, json.loads(out)["steps"]) == (0, 20) and "2 label(s)" in error
    assert json.loads(train("few.csv", "--json", "--overwrite", "--num-train-epochs", 30, steps=None)[1])["steps"] == 30
    assert "1 steps read 16 of them" in train("in.txt", "--overwrite", steps=1)[2]


def test_every_training_argument_is_a_flag(cli):
    status, out, _ = cli("train", "--help")
    names = {field.name.replace("_", "-") for field in fields(VAETrainingArguments) if field.init}
    assert status == 0 and names <= set(re.findall(r"--([\w-]+)", out))


def test_flags_override_the_recipe_and_a_seed_repeats_the_run(train):
    flags = "--beta-schedule", "constant", "--beta-max", 0.7, "--freeze-embeddings", "false", "--seed", 5
    for folder in ("out", "again"):
        assert train("in.txt", *flags, "--output-dir", folder)[0] == 0
    assert saved("config.json")["beta"] == 0.7 and saved("training_args.json")["freeze_embeddings"] is False
    assert saved("training_args.json")["learning_rate"] == get_recipe().training["learning_rate"]
    assert_same_weights(OptimusForVAE.from_pretrained("out"), OptimusForVAE.from_pretrained("again"))


def test_it_continues_from_a_model(train, trained):
    assert train("in.txt", "--model", trained, "--learning-rate", 0, "--new-weights-learning-rate", 0)[0] == 0
    continued, first = OptimusForVAE.from_pretrained("out"), OptimusForVAE.from_pretrained(trained)
    assert_same_weights(continued.decoder, first.decoder)
    assert_same_weights(continued.posterior_head, first.posterior_head)


def test_it_resumes(train):
    assert train("in.txt", "--save-steps", 2, steps=5)[0] == 0
    unbroken = OptimusForVAE.from_pretrained("out")
    assert train("in.txt", "--resume-from-checkpoint", "out/checkpoint-2", steps=5)[0] == 0
    assert_same_weights(OptimusForVAE.from_pretrained("out"), unbroken)


def test_a_model_is_replaced_only_on_request_and_only_by_a_good_one(train, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.md").write_text("mine")
    assert train("in.txt")[0] == 0
    weights = tmp_path / "out/model.safetensors"
    first = weights.read_bytes()
    status, _, error = train("in.txt", "--seed", 1)
    assert status == 2 and "--overwrite" in error and weights.read_bytes() == first
    assert train("in.txt", "--overwrite", "--learning-rate", 1e12)[0] == 1 and weights.read_bytes() == first
    assert train("in.txt", "--overwrite", "--model", "out")[0] == 0 and weights.read_bytes() != first
    assert (tmp_path / "out/notes.md").read_text() == "mine"


@pytest.mark.parametrize("rate", [100, 1e12])  # ruined but finite, and not finite
def test_a_ruined_run_fails(train, tmp_path, rate):
    status, out, error = train("in.txt", "--decoder-tuning", "full", "--learning-rate", rate, "--json")
    assert (status, out) == (1, "") and "diverged" in error
    assert not (tmp_path / "out/model.safetensors").exists()


def test_long_rows_stop_the_run_unless_they_may_be_dropped(train, tmp_path):
    (tmp_path / "long.txt").write_text(f"A dog\n{'dog ' * 99}\nA girl\n")
    status, _, error = train("long.txt")
    assert status == 2 and "line 2" in error and "--drop-long" in error
    status, _, error = train("long.txt", "--drop-long")
    assert status == 0 and "1 row(s) too long" in error and "Training on 2 sentence(s)" in error


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["missing.txt"], "no file missing.txt"),
        (["in.txt", "--streaming", "--num-train-epochs", 1], "length is not known"),
        (["--streaming"], "needs a FILE"),
        (["in.txt", "--streaming", "--max-length", 3], "Every row of in.txt is too long"),
        (["in.txt", "--resume", "--resume-from-checkpoint", "."], "by itself"),
        (["in.txt", "--output-dir", "in.txt"], "is a file"),
        (["in.txt", "--recipe", "slow"], "'fast', 'paper'"),
        (["in.txt", "--beta-schedule", "cosine"], "'cyclical'"),
        (["in.txt", "--beta-schedule", "learned"], "needs target_kl"),
        (["in.txt", "--max-steps", 0], "max_steps"),
        (["in.txt", "--latent-size", -3], "latent_size"),
        (["in.txt", "--max-length", 999], "--max-length"),
        (["in.txt", "--learning-rate", "nan"], "learning_rate"),
        (["in.txt", "--encoder", "/no/such/model"], "no folder '/no/such/model'"),
        (["in.txt", "--model", "x", "--latent-size", 8], "Leave out one"),
        (["in.txt", "--model", "."], "no config.json"),
        (["in.txt", "--eval-strategy", "steps"], "--eval-file"),
        (["in.txt", "--resume-from-checkpoint", "."], "not a checkpoint"),
        (["in.txt", "--output-dir", ""], "--output-dir is empty"),
        (["in.txt", "--lr-scheduler-kwargs", "nope"], "JSON object"),
        (["in.txt", "--eval-file", "in.txt", "--eval-strategy", "steps", "--metric-for-best-model", "f1"], "bleu"),
        (["in.txt", "--report-to", "wandb"], "wandb"),
        (["in.txt", "--report-to", "diary"], "diary"),
        (["in.txt", "--optim", "adamw_bnb_8bit"], "bitsandbytes"),
        (["in.txt", "--mean-norm", "batch", "--per-device-train-batch-size", 1], "Batch norm"),
    ],
)
def test_bad_input_exits_with_2(train, tmp_path, argv, message):
    status, out, error = train(*argv)
    assert (status, out) == (2, "") and message in error
    assert not list(tmp_path.glob("out/*"))


def test_old_checkpoints_go_only_when_there_are_new_ones(train, tmp_path):
    def checkpoints():
        return sorted(path.name for path in tmp_path.glob("out/checkpoint-*"))

    assert train("in.txt", "--save-steps", 2, steps=4)[0] == 0
    assert train("in.txt", "--overwrite", "--optim", "adamw_bnb_8bit")[0] == 2
    assert checkpoints() == ["checkpoint-2", "checkpoint-4"]
    assert train("in.txt", "--overwrite", "--save-steps", 2, steps=3)[0] == 0
    assert checkpoints() == ["checkpoint-2", "checkpoint-3"]


@pytest.mark.parametrize("name", ["checkpoint-100/checkpoint-encoder-100", "checkpoint-best/config.json"])
def test_someone_elses_checkpoint_is_never_at_risk(train, tmp_path, name):
    (tmp_path / "out" / name).mkdir(parents=True)
    status, _, error = train("in.txt", "--overwrite")
    assert status == 2 and "Move it" in error and (tmp_path / "out" / name).exists()


def test_a_failed_save_leaves_the_old_model_whole(train, monkeypatch):
    assert train("in.txt", "--latent-size", 8)[0] == 0

    def full_disk(*args, **kwargs):
        raise SafetensorError("No space left on device")

    monkeypatch.setattr("transformers.modeling_utils.safe_save_file", full_disk)
    status, _, error = train("in.txt", "--overwrite", "--latent-size", 16, "--save-strategy", "no")
    assert status == 2 and "free space" in error
    assert LatentSpace.from_pretrained("out").latent_size == 8


def test_max_length_filters_rows_and_does_not_limit_the_model(train):
    status, _, error = train("in.txt", "--max-length", 8, "--drop-long")
    assert status == 0 and "limit of 8 tokens" in error
    assert saved("processor_config.json")["max_length"] == 40


def test_no_token_is_added_that_could_not_learn(train):
    assert train("in.txt", "--recipe", "paper", "--decoder-tuning", "lora")[0] == 0
    assert LatentSpace.from_pretrained("out").processor.tokenizer.bos_token == "<|endoftext|>"


def test_the_summary_describes_the_checkpoint_that_was_kept(train):
    flags = "--eval-file in.txt --eval-strategy steps --eval-steps 2 --save-steps 2 --logging-steps 2"
    best = "--load-best-model-at-end --greater-is-better true"  # the worst reconstruction, which is the first
    status, out, _ = train("in.txt", *flags.split(), *best.split(), "--json", steps=8)
    metrics, first = json.loads(out), saved("trainer_state.json")["log_history"][0]
    assert (status, metrics["steps"], metrics["best_step"], metrics["nll"]) == (0, 8, 2, first["nll"])


@pytest.mark.parametrize("architecture", ["optimus", "lstm"])
def test_a_folder_is_streamed_without_its_long_rows(train, cli, tmp_path, architecture):
    (tmp_path / "shards").mkdir()
    for index in range(3):
        (tmp_path / f"shards/{index}.txt").write_text("\n".join([*SENTENCES[index::3], "dog " * 30 * (index == 1)]))
    flags = "shards", "--streaming", "--max-length", 24, "--json"
    lstm = "train", "--output-dir", "out", "--architecture", "lstm", "--max-steps", 3
    status, out, error = train(*flags) if architecture == "optimus" else cli(*lstm, *flags)
    assert status == 0 and json.loads(out)["steps"] == 3
    assert error.count("1.txt, line 17 is over the limit of 24 tokens") == error.count("left out 1 of 17 rows") == 1
    assert len(LatentSpace.from_pretrained("out").sample(2, seed=0)) == 2


def test_resume_is_one_command_for_every_state_of_the_folder(train, tmp_path):
    command = "in.txt", "--streaming", "--resume", "--save-steps", 2
    assert "starts anew" in train(*command, steps=6)[2]
    unbroken = OptimusForVAE.from_pretrained("out")

    assert "Resuming from out/checkpoint-6" in train(*command, steps=6)[2]  # finished
    assert saved("trainer_state.json")["global_step"] == 6
    assert_same_weights(OptimusForVAE.from_pretrained("out"), unbroken)

    for name in ("trainer_state.json", "config.json", "optimizer.pt"):
        (tmp_path / "out/checkpoint-6" / name).unlink()
    os.truncate("out/checkpoint-4/model.safetensors", 5000)
    status, _, error = train(*command, steps=6)
    assert status == 0 and "checkpoint-6, which was half written" in error and "Resuming from out/checkpoint-2" in error
    assert "checkpoint-4: model.safetensors is missing or damaged" in error
    assert_same_weights(OptimusForVAE.from_pretrained("out"), unbroken)


def test_resume_leaves_a_model_and_a_strange_folder_alone(train, tmp_path):
    assert train("in.txt")[0] == 0
    status, _, error = train("in.txt", "--resume")
    assert status == 2 and "already holds a model" in error
    (tmp_path / "new/checkpoint-7").mkdir(parents=True)
    (tmp_path / "new/checkpoint-7/notes.txt").write_text("mine")
    status, _, error = train("in.txt", "--resume", "--output-dir", "new")
    assert status == 2 and "not from a training run" in error and (tmp_path / "new/checkpoint-7/notes.txt").exists()


@pytest.mark.parametrize(
    ("path", "shown"), [("a" * 20 + "bcdef" + "g" * 36, "abcdefg"), ("a" * 61, "a" * 7), ("abcdefghijklm", "acegikm")]
)
def test_the_closing_path_shows_the_part_that_changes(path, shown):
    assert _where_it_changes(list(path)) == list(shown)
