import gc
import os
from functools import cache
from itertools import chain
from pathlib import Path

import pytest
import torch
from tiny import CORPUS, SENTENCES, VERBS, save_backbone

from optimus_hf import (
    LatentSpace,
    LstmProcessor,
    LstmVAE,
    OptimusForVAE,
    OptimusProcessor,
    Seq2SeqCVAE,
    Seq2SeqCVAEProcessor,
    VAETrainer,
    VAETrainingArguments,
)
from optimus_hf.cli import main
from optimus_hf.saving.sources import DEFAULT_MODEL, SHIPPED

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Tiny models run quicker on one thread, and far quicker when the tests run side by side."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")  # for the processes that tests start
        yield threads


@pytest.fixture(autouse=True)
def threads_for_slow_tests(request, one_thread):
    runs_alone = "PYTEST_XDIST_WORKER" not in os.environ
    torch.set_num_threads(one_thread if runs_alone and request.node.get_closest_marker("slow") else 1)
    yield
    torch.set_num_threads(1)


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Every training run collects garbage, and would walk all the imported libraries each time."""
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    folder = ROOT / os.environ.get("OPTIMUS_HF_SHARED", "../shared")
    if not (folder / "reference").is_dir():
        pytest.skip("needs the reference checkpoint and corpora: set OPTIMUS_HF_SHARED to their folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """family -> the folder of a tiny pretrained model"""
    return cache(lambda family: save_backbone(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def critic(tmp_path_factory):
    """The folder of a tiny language model that can read whatever the tiny decoders write."""
    return save_backbone("gpt2", tmp_path_factory.mktemp("critic"), positions=512)


@pytest.fixture(scope="session")
def build(backbone):
    """Builds a model and its processor, with the same weights each time."""

    @cache
    def processor(names, add_boundary_tokens):
        return OptimusProcessor.from_encoder_decoder_pretrained(*names, add_boundary_tokens=add_boundary_tokens)

    def build(encoder="bert", decoder="gpt2", **settings):
        names = backbone(encoder), backbone(decoder)
        size = {} if "learned_size" in settings else {"latent_size": 8}
        settings = {**size, "initializer_range": 0.2, "injection_initializer_range": 0.2, **settings}
        torch.manual_seed(0)
        model = OptimusForVAE.from_encoder_decoder_pretrained(*names, **settings)
        return model, processor(names, settings.get("add_boundary_tokens", False))

    return build


@pytest.fixture(scope="session")
def build_any(build):
    """architecture -> a model with the same weights each time, its processor, and a dataset for it"""
    words, letters = LstmProcessor.from_corpus(CORPUS + SENTENCES), Seq2SeqCVAEProcessor.from_words(chain(*VERBS))

    def build_any(architecture, **settings):
        if architecture == "optimus":
            return *build(**settings), SENTENCES
        settings = {"latent_size": 8, "embedding_size": 16, "hidden_size": 16, **settings}
        torch.manual_seed(0)
        if architecture == "lstm":
            return LstmVAE.from_processor(words, **settings), words, SENTENCES
        return Seq2SeqCVAE.from_processor(letters, **settings), letters, letters.examples(VERBS)

    return build_any


@pytest.fixture
def make_trainer(tmp_path):
    def make_trainer(model, processor, data=SENTENCES, trainer=None, **settings):
        defaults = {
            "output_dir": str(tmp_path / "run"),
            "max_steps": 4,
            "learning_rate": 1e-3,
            "save_strategy": "no",
            "logging_steps": 1,
            "prior_components": 0,
            "show_reconstructions": 0,
            "disable_tqdm": True,
            "use_cpu": True,
            "bf16": False,
        }
        arguments = VAETrainingArguments(**{**defaults, **settings})
        return VAETrainer(model, arguments, train_dataset=data, processing_class=processor, **(trainer or {}))

    return make_trainer


@pytest.fixture(scope="session")
def trained(build, tmp_path_factory):
    """The folder of a tiny model that has learned the built-in grammar."""
    folder = tmp_path_factory.mktemp("trained")
    model, processor = build(
        latent_size=32,
        pooling="mean",
        memory_slots=2,
        logvar_offset=-3.0,
        injection_initializer_range=0.02,
        dropout=0.0,
    )
    arguments = VAETrainingArguments(
        str(folder),
        max_steps=500,
        per_device_train_batch_size=32,
        learning_rate=4e-3,
        beta_max=0.05,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
        bf16=False,
    )
    trainer = VAETrainer(model, arguments, train_dataset=CORPUS, processing_class=processor)
    trainer.train()
    trainer.save_model()
    trainer.save_state()
    return folder


@pytest.fixture(scope="session")
def space(trained):
    return LatentSpace.from_pretrained(trained, device="cpu")


@pytest.fixture
def shipped(trained, backbone, monkeypatch):
    """The tiny model in the place of the shipped ones, whose backbones would have to be downloaded."""
    for name in (DEFAULT_MODEL, "everyday-english"):
        monkeypatch.setitem(SHIPPED, name, trained)
    monkeypatch.setattr("optimus_hf.tasks.dialogue.responder.DEFAULT_DECODER", backbone("llama"))


@pytest.fixture
def cli(capsys):
    """Runs the command in this process -> (exit status, standard output, standard error)."""

    def cli(*argv):
        capsys.readouterr()
        try:
            status = main([str(word) for word in argv])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return cli
