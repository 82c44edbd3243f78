"""A model knows its tokenizers."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from mock_hub import MockHub
from tiny import CORPUS
from tokenizers import AddedToken
from transformers import BertTokenizer

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor
from optimus_hf.tasks import SentenceClassifier


def with_other_encoder_tokens(processor, **options):
    vocabulary = processor.encoder_tokenizer.get_vocab()
    if not options:
        vocabulary["dog"], vocabulary["girl"] = vocabulary["girl"], vocabulary["dog"]
    return OptimusProcessor(processor.tokenizer, BertTokenizer(vocab=vocabulary, **options), processor.max_length)


@pytest.mark.parametrize("options", [{}, {"do_lower_case": False}], ids=["order", "case"])
def test_a_model_saved_over_another_encoders_tokenizer_is_refused(build, tmp_path, options):
    model, processor = build()
    with_other_encoder_tokens(processor, **options).save_pretrained(tmp_path)
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="encoder's tokenizer"):
        LatentSpace.from_pretrained(tmp_path)
    with pytest.raises(ValueError, match="encoder's tokenizer"):
        SentenceClassifier.from_pretrained(tmp_path)


def test_another_decoders_tokenizer_with_the_same_boundaries_is_refused(build):
    model, processor = build()
    other = processor.tokenizer.train_new_from_iterator(["other words"], 300)
    with pytest.raises(ValueError, match="decoder's tokenizer"):
        LatentSpace(model, OptimusProcessor(other, processor.encoder_tokenizer))


def test_a_folder_without_the_record_opens_and_its_model_gains_one(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "old")
    settings = json.loads((folder / "config.json").read_text())
    record = settings.pop("tokenizers")
    (folder / "config.json").write_text(json.dumps(settings))
    assert LatentSpace.from_pretrained(folder).model.config.tokenizers == record
    assert OptimusForVAE.from_pretrained(folder).config.tokenizers == record


def test_a_checkpoint_resumes_only_with_its_tokenizers(build, make_trainer, tmp_path):
    make_trainer(*build(), save_strategy="steps", save_steps=2).train()
    model, processor = build()
    model.config.tokenizers = None
    with pytest.raises(ValueError, match="encoder's tokenizer"):
        make_trainer(model, with_other_encoder_tokens(processor)).train(str(tmp_path / "run/checkpoint-2"))


def test_a_damaged_encoder_tokenizer_is_not_replaced_by_the_decoders(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "model")
    (folder / "encoder_tokenizer/tokenizer_config.json").write_text("{")
    with pytest.raises((OSError, ValueError)):
        OptimusProcessor.from_pretrained(folder)


LOAD = """
import sys, time
from optimus_hf import LatentSpace, OptimusProcessor
time.sleep = lambda seconds: None  # between the client's attempts
for name in sys.argv[1:]:
    for kind in (LatentSpace, OptimusProcessor):
        try:
            kind.from_pretrained(name)
            print("opened")
        except (OSError, ValueError) as error:
            print("refused" if "encoder_tokenizer" in str(error) or "connect" in str(error) else repr(error))
"""


def test_a_hub_that_fails_or_lacks_the_encoders_tokenizer_is_an_error(trained, tmp_path):
    files = {path.relative_to(trained).as_posix(): path.read_bytes() for path in trained.rglob("*") if path.is_file()}
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | {"tokenizers": None}).encode()
    with MockHub() as hub:
        for name in ("me/fine", "me/busy", "me/down"):
            hub.commit(name, files)
        hub.commit("me/lacking", {name: content for name, content in files.items() if "encoder_tok" not in name})
        hub.failing = {("me/busy", "encoder_tokenizer/"): 429, ("me/down", "encoder_tokenizer/"): 503}
        argv = sys.executable, "-c", LOAD, *hub.commits
        printed = subprocess.check_output(argv, env=hub.environment(tmp_path), text=True)
        hub.shutdown()
    assert printed.splitlines() == ["opened"] * 2 + ["refused"] * 6


@pytest.mark.parametrize("architecture", ["optimus", "worded", "lstm", "tied lstm"])
def test_added_tokens_need_a_resize_and_then_train_and_reload(build_any, make_trainer, tmp_path, architecture):
    settings = {"worded": {"learned_size": 8, "wording_tokens": 16}, "tied lstm": {"tie_word_embeddings": True}}
    is_optimus = "lstm" not in architecture
    model, processor, _ = build_any("optimus" if is_optimus else "lstm", **settings.get(architecture, {}))
    LatentSpace(model, processor).save_pretrained(tmp_path / "before")
    space, text = LatentSpace.from_pretrained(tmp_path / "before"), "A <NEW> sleeps."
    model, processor, before = space.model, space.processor, space.encode(CORPUS[:3])
    if is_optimus:
        processor.encoder_tokenizer.add_tokens(["<NEW>"])
        with pytest.raises(ValueError, match=r"model\.encoder\.resize_token_embeddings"):
            space.encode(text)
        with pytest.raises(ValueError, match=r"model\.encoder\.resize_token_embeddings"):
            model.resize_token_embeddings(len(processor.encoder_tokenizer))
        model.encoder.resize_token_embeddings(len(processor.encoder_tokenizer))
    processor.tokenizer.add_tokens(["<NEW>" if is_optimus else AddedToken(" <NEW>", normalized=False)])
    for call in (lambda: space.encode(text), lambda: model(**processor(text, return_tensors="pt"))):
        with pytest.raises(ValueError, match=r"model\.resize_token_embeddings"):
            call()
    assert model.resize_token_embeddings(len(processor.tokenizer)).num_embeddings == len(processor.tokenizer)
    assert torch.equal(before, space.encode(CORPUS[:3]))

    make_trainer(
        model,
        processor,
        [text] * 8,
        max_steps=40,
        warmup_steps=2,
        learning_rate=0.03 if is_optimus else 0.1,
        beta_max=0.0,
    ).train()
    space.save_pretrained(tmp_path / "after", delta=is_optimus)
    assert LatentSpace.from_pretrained(tmp_path / "after").reconstruct(text) == [text]
    with pytest.raises(ValueError, match="tokenizer is not the one"):
        LatentSpace(model, type(processor).from_pretrained(tmp_path / "before"))
