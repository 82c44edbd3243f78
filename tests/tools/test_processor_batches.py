"""Truncating and padding, `datasets.map` under both trainers, and `generate(**batch)`."""

import pytest
import torch
from datasets import Dataset
from tiny import CORPUS, SENTENCES, assert_same_weights
from transformers import DataCollatorWithPadding, Trainer, TrainingArguments

from optimus_hf import BetaScheduleCallback, LatentSpace

ARCHITECTURES = ["optimus", "lstm", "cvae"]
LONG = " ".join(CORPUS[:20])


def texts_of(architecture):
    return ["balk", "plumping", "tamped"] if architecture == "cvae" else SENTENCES[:7]


def assert_same_batch(first, second):
    torch.testing.assert_close(dict(first), dict(second))


@pytest.mark.parametrize("encoder", ["bert", "roberta", "xlnet"])
@pytest.mark.parametrize(
    "text", [LONG, "Zażółć gęślą jaźń 東京 " * 9, "dog " * 100_000], ids=["plain", "bytes", "huge"]
)
def test_both_tokenizers_get_the_same_longest_start_that_fits(build, encoder, text):
    processor, lengths = build(encoder)[1], []
    for limit in (8, 9, 10, 11, 30):
        batch = processor([text, "A dog"], truncation=True, max_length=limit)
        kept = processor.decode(batch["input_ids"][0], skip_special_tokens=True)
        assert text.startswith(kept)
        assert batch["encoder_input_ids"] == processor([kept, "A dog"])["encoder_input_ids"]
        assert batch["labels"][0][-1] == processor.tokenizer.eos_token_id
        lengths.append(max(len(batch["input_ids"][0]), len(batch["encoder_input_ids"][0])))
        assert limit - 3 <= lengths[-1] <= limit  # a character has up to three bytes, and a word mark before it


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_text_is_cut_only_when_asked(build_any, architecture):
    processor, text = build_any(architecture)[1], "plumping" if architecture == "cvae" else CORPUS[0]
    assert len(processor(text, truncation=True, max_length=5)["input_ids"][0]) == 5
    assert processor(text, truncation=True) == processor(text)
    for options, message in [
        ({"max_length": 5}, "too long"),
        ({"max_length": 10_000, "truncation": True}, "max_length"),
        ({"truncation": "only_second"}, "truncation"),
        ({"padding": "yes"}, "padding"),
    ]:
        with pytest.raises(ValueError, match=message):
            processor(text, **options)


@pytest.mark.parametrize("kind", [*ARCHITECTURES, "xlnet"])
@pytest.mark.parametrize("way", ["batched", "padded", "row by row", "tensors"])
def test_mapped_rows_are_collated_into_the_processors_own_batch(build_any, kind, way):
    processor = (build_any("optimus", encoder=kind) if kind == "xlnet" else build_any(kind))[1]
    texts = texts_of(kind)
    rows = Dataset.from_dict({"text": texts, "label": [1] * len(texts)})
    rows = rows.map(lambda rows: processor(rows["text"], padding=way == "padded"), batched=way != "row by row")
    rows = rows.with_format("torch") if way == "tensors" else rows
    batch = DataCollatorWithPadding(processor)([rows[0], rows[2]])
    assert_same_batch(batch, processor([texts[0], texts[2]], return_tensors="pt"))


@pytest.mark.parametrize("encoder", ["bert", "xlnet"])
def test_more_padding_changes_no_score(build, encoder):
    model, processor = build(encoder, learned_size=8, wording_tokens=16)
    plain = processor(SENTENCES[:5], return_tensors="pt")
    fixed = processor(SENTENCES[:5], return_tensors="pt", padding="max_length", max_length=30)
    rounded = processor.pad(plain, pad_to_multiple_of=16, return_tensors="pt")
    latents = model.encode(**plain).mean
    for batch, width in ((fixed, 30), (rounded, 16)):
        assert {tensor.shape[1] for tensor in batch.values()} == {width}
        torch.testing.assert_close(model.encode(**batch).mean, latents, atol=1e-5, rtol=0)
        torch.testing.assert_close(model(**batch, latents=latents).nll, model(**plain, latents=latents).nll)
    with pytest.raises(ValueError, match="truncation"):
        processor.pad(plain, padding="max_length", max_length=4)
    with pytest.raises(ValueError, match="tokenized"):
        processor.pad([{"text": "A dog"}])


@pytest.mark.parametrize("settings", [{}, {"learned_size": 8, "wording_tokens": 16}], ids=["plain", "wording"])
def test_both_trainers_learn_from_mapped_rows_what_they_would_from_text(build, make_trainer, tmp_path, settings):
    texts, options = SENTENCES[:8], {"train_sampling_strategy": "sequential", "per_device_train_batch_size": 4}
    by_text, processor = build(**settings)
    make_trainer(by_text, processor, texts, **options).train()
    rows = Dataset.from_dict({"text": texts, "label": [0, 1] * 4})
    rows = rows.map(lambda rows: processor(rows["text"], truncation=True, max_length=30), batched=True)
    given = {"data_collator": DataCollatorWithPadding(processor), "eval_dataset": rows}

    ours = make_trainer(build(**settings)[0], processor, rows, given, **options)
    ours.train()
    assert_same_weights(ours.model, by_text)
    assert ours.evaluate()["eval_loss"] > 0

    options |= {"max_steps": 4, "learning_rate": 1e-3, "use_cpu": True, "save_strategy": "no", "disable_tqdm": True}
    given |= {"train_dataset": rows, "processing_class": processor, "callbacks": [BetaScheduleCallback()]}
    stock = Trainer(build(**settings)[0], TrainingArguments(tmp_path / "stock", **options), **given)
    stock.train()
    assert_same_weights(stock.model, by_text, atol=1e-5)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("options", [{}, {"num_beams": 2}])
def test_generate_takes_a_whole_batch(build_any, architecture, options):
    model, processor, _ = build_any(architecture, decode_length=20)
    forms = {"condition": "past"} if architecture == "cvae" else {}
    batch = processor(texts_of(architecture), return_tensors="pt", **forms)
    latents, ids = model.encode(**batch).mean, {"condition_ids": batch["condition_ids"]} if forms else {}
    assert model.generate(**batch, **options).equal(model.generate(latents=latents, **ids, **options))
    others = model.generate(**batch, latents=-latents, **options)
    assert others.equal(model.generate(latents=-latents, **ids, **options))


def test_a_batch_comes_back_once_and_whole(build, space):
    model, processor = build(learned_size=8, wording_tokens=30, decode_length=3)
    written = model.generate(**processor(SENTENCES, return_tensors="pt"))
    assert processor.batch_decode(written, skip_special_tokens=True) == SENTENCES
    written = space.model.generate(**space.processor(CORPUS[::500], return_tensors="pt"))
    assert processor.batch_decode(written, skip_special_tokens=True) == space.reconstruct(CORPUS[::500])


def test_embed_is_the_learned_part_at_unit_length(build):
    space = LatentSpace(*build(learned_size=8, wording_tokens=16))
    learned = space.encode(SENTENCES)[:, :8]
    torch.testing.assert_close(space.embed(SENTENCES), learned / learned.norm(dim=1, keepdim=True))
    assert (space.embed(SENTENCES[0]).shape, space.embed([]).shape) == ((8,), (0, 8))


def test_half_a_character_and_a_batch_of_lists_are_refused(build):
    model, processor = build()
    with pytest.raises(ValueError, match="leaves nothing"):
        processor("東京", truncation=True, max_length=4)
    with pytest.raises(ValueError, match="return_tensors"):
        model.generate(**processor("A dog"))
