"""An architecture from outside the package, and the library functions behind the commands."""

import json
from pathlib import Path

import pytest
from tiny import SENTENCES, assert_same_weights
from transformers import AutoModel

import optimus_hf
from optimus_hf import Architecture, LatentSpace, LstmProcessor, LstmVAE, LstmVAEConfig, Recipe, register_architecture
from optimus_hf.models.architecture import ARCHITECTURES, MODEL_TYPES

SMALL = {"hidden_size": 16, "embedding_size": 16}


class ToyConfig(LstmVAEConfig):
    """A toy.

    Args:
        gain, shape: neither does anything,
            in 100% of runs.
    """

    model_type = "toy_vae"
    gain: float = 1.0
    shape: str | dict | None = None
    parts: list[str] | None = None
    max_length: int = 5  # train has a flag of this name


class ToyVAE(LstmVAE):
    config_class = ToyConfig


class Toy(Architecture):
    name, model_class, processor_class = "toy", ToyVAE, LstmProcessor
    recipes = {"tiny": Recipe(model=SMALL | {"gain": 3.0}, training={"max_steps": 2, "bf16": False})}

    def build(self, recipe, texts, args):
        processor = LstmProcessor.from_corpus(texts)
        return ToyVAE(ToyConfig(vocab_size=len(processor.tokenizer), **recipe.model)), processor


@pytest.fixture(autouse=True)
def toy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("\n".join(SENTENCES))
    register_architecture(Toy)
    yield
    del ARCHITECTURES["toy"], MODEL_TYPES["toy_vae"]


def test_a_registered_architecture_is_trained_opened_and_continued_by_the_commands(cli, monkeypatch):
    new = "train", "in.txt", "--architecture", "toy", "--recipe", "tiny", "--output-dir", "m", "--resume"
    status, _, error = cli(*new, "--shape", '{"name": "flow", "layers": 2}', "--parts", "a", "b")
    assert status == 0, error
    model = AutoModel.from_pretrained("m")
    assert (type(model), model.config.gain, model.config.shape) == (ToyVAE, 3.0, {"name": "flow", "layers": 2})
    assert model.config.parts == ["a", "b"]
    printed = cli("sample", "-n", 2, "--seed", 0, "--model", "m", "--json")[1]
    assert json.loads(printed) == LatentSpace.from_pretrained("m").sample(2, seed=0)
    assert cli("train", "in.txt", "--model", "m", "--recipe", "tiny", "--output-dir", "more")[0] == 0

    monkeypatch.setitem(Toy.recipes["tiny"].model, "gain", 5.0)  # a resumed run keeps the checkpoint's
    assert cli(*new, "--shape", '{"name": "flow", "layers": 2}', "--parts", "a", "b")[0] == 0
    status, _, error = cli(*new, "--gain", 5)
    assert status == 2 and "gain is 3.0, not 5.0" in error


def test_its_settings_are_flags_of_its_own(cli):
    assert "--gain GAIN toy: neither does anything, in 100% of runs." in " ".join(cli("train", "--help")[1].split())
    status, _, error = cli("train", "in.txt", "--output-dir", "m", "--shape", "flow")
    assert status == 2 and "--shape applies to --architecture toy, not optimus" in error


@pytest.mark.parametrize("clash", [{"name": "lstm"}, {"name": "other"}, {"model_class": LstmVAE}])
def test_a_name_or_a_model_type_that_is_taken_is_refused(clash):
    register_architecture(Toy)  # as when a notebook's cell is run again
    with pytest.raises(ValueError, match="is taken"):
        register_architecture(type("Clash", (Toy,), clash))


def test_the_function_does_what_the_command_does(cli):
    flags = "--architecture lstm --hidden-size 16 --embedding-size 16 --logvar-offset -1 --max-steps 2 --json"
    printed = json.loads(cli("train", "in.txt", "--eval-file", "in.txt", "--output-dir", "a", *flags.split())[1])
    options = {"architecture": "lstm", "logvar_offset": -1.0, "max_steps": 2, **SMALL}
    run = optimus_hf.train(Path("in.txt"), eval_file=Path("in.txt"), output_dir=Path("b"), **options)
    assert run.metrics.keys() == printed.keys() and run.metrics["eval_loss"] == printed["eval_loss"]
    assert run.space.model.config.logvar_offset == -1
    assert optimus_hf.export_model(Path("c"), Path("b")) > 0
    assert_same_weights(LstmVAE.from_pretrained("a"), LstmVAE.from_pretrained("c"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"latent_sise": 8}, "Unknown option 'latent_sise'"),
        ({"beta": 0.5}, "Unknown option 'beta'"),
        ({"architecture": "gru"}, "architecture must be one of"),
        ({"architecture": "toy"}, "recipe must be one of tiny"),
        ({"overwrite": "no"}, "True or False"),
        ({"file": SENTENCES}, "use VAETrainer"),
        ({"resume_from_checkpoint": True}, "not a checkpoint"),
    ],
)
def test_the_function_refuses_what_the_parser_would(options, message):
    with pytest.raises(ValueError, match=message):
        optimus_hf.train(**{"file": "in.txt", "output_dir": "m"} | options)
