import json
import shutil

import pytest
import torch
import torch.nn.functional as F
from tiny import CORPUS, ENCODERS, SENTENCES, assert_same_weights
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    pipeline,
)

from optimus_hf import LatentSpace, OptimusForSequenceClassification, OptimusForVAE, OptimusProcessor, tasks

Classifier = OptimusForSequenceClassification


@pytest.fixture
def tokenizer(space):
    return space.processor.encoder_tokenizer


@pytest.fixture
def saved(trained, tokenizer, tmp_path):
    Classifier.from_pretrained(trained, id2label={0: "no", 1: "yes"}).save_pretrained(tmp_path / "saved")
    tokenizer.save_pretrained(tmp_path / "saved")
    return tmp_path / "saved"


@pytest.mark.parametrize("family", ENCODERS)
def test_it_reads_the_feature_that_the_posterior_reads_and_reopens(build, tmp_path, family):
    vae, processor = build(family)
    with torch.no_grad():
        vae.encoder.get_input_embeddings().weight.mul_(1.5)  # so that it differs from its backbone
    LatentSpace(vae, processor).save_pretrained(tmp_path / "vae", delta=family in ("bert", "xlnet"))
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path / "vae", num_labels=3)
    assert type(model) is tasks.OptimusForSequenceClassification
    assert not model.training

    tokenize, batch = processor.encoder_tokenizer, processor(SENTENCES[:4], return_tensors="pt")
    inputs = tokenize(SENTENCES[:4], padding=True, return_tensors="pt", return_token_type_ids=True)
    features = model.features(**inputs)
    torch.testing.assert_close(vae.posterior_head(features).mean, vae.encode(**batch).mean)
    torch.testing.assert_close(model(**batch).logits, model.classifier(features))

    pairs = tokenize(SENTENCES[:4], SENTENCES[4:8], padding=True, return_tensors="pt")
    model(**pairs, labels=torch.tensor([0, 1, 2, 0])).loss.backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []  # DDP would crash
    model.save_pretrained(tmp_path / "first")
    again = AutoModelForSequenceClassification.from_pretrained(shutil.move(tmp_path / "first", tmp_path / "moved"))
    assert_same_weights(model, again)
    torch.testing.assert_close(again(**pairs).logits, model(**pairs).logits)
    wrapped = tasks.SentenceClassifier(model, processor, batch_size=3)
    torch.testing.assert_close(wrapped.features(SENTENCES[:4], SENTENCES[4:8]), model.features(**pairs))


def test_the_loss_is_cross_entropy_or_squared_error(trained, space, tokenizer):
    inputs, labels = tokenizer(CORPUS[:3], CORPUS[50:53], padding=True, return_tensors="pt"), torch.tensor([0, 2, 1])
    model = Classifier.from_pretrained(trained, num_labels=3)
    output = model(**inputs, labels=labels)
    torch.testing.assert_close(output.loss, F.cross_entropy(output.logits, labels))
    assert not torch.allclose(model(inputs.input_ids, inputs.attention_mask).logits, output.logits)  # token types count
    batch = space.processor(CORPUS[:3], return_tensors="pt")
    assert model(**batch).loss is None
    assert model(**{**batch, "labels": labels}).loss > 0

    output = Classifier.from_pretrained(trained, num_labels=1)(**inputs, labels=labels)
    torch.testing.assert_close(output.loss, (output.logits[:, 0] - labels).square().mean())


def test_it_starts_from_the_shipped_model_or_the_encoder_before_it(shipped, space, backbone):
    assert_same_weights(Classifier.from_pretrained().encoder, space.model.encoder)
    original = AutoModel.from_pretrained(backbone("bert"), add_pooling_layer=False)
    assert_same_weights(Classifier.from_pretrained(original_encoder=True).encoder, original)


def train(model, tokenizer, folder, **settings):
    rows = [{**tokenizer(text), "label": int("dog" in text)} for text in CORPUS[::47][:16]]
    settings = {"max_steps": 2, "use_cpu": True, "disable_tqdm": True, "learning_rate": 0.01, **settings}
    trainer = Trainer(model, TrainingArguments(str(folder), **settings), train_dataset=rows, processing_class=tokenizer)
    trainer.train()
    return trainer


def test_a_frozen_encoder_stays_as_it_is_through_training_and_reopening(trained, space, tokenizer, tmp_path):
    model = AutoModelForSequenceClassification.from_pretrained(trained, freeze_encoder=True)
    before = model.classifier.weight.clone()
    train(model, tokenizer, tmp_path)
    assert not model.train().encoder.training
    for each in (model, Classifier.from_pretrained(tmp_path / "checkpoint-2")):
        assert each.num_parameters(only_trainable=True) == before.numel() + 2
        assert not torch.equal(each.classifier.weight, before)
        assert_same_weights(each.encoder, space.model.encoder)
    thawed = AutoModelForSequenceClassification.from_pretrained(tmp_path / "checkpoint-2", freeze_encoder=False)
    assert all(weight.requires_grad for weight in thawed.parameters())


def test_accumulation_and_checkpointing_give_the_update_of_one_batch(trained, tokenizer, tmp_path):
    models = []
    for size in (16, 4):
        torch.manual_seed(0)
        models.append(Classifier.from_pretrained(trained, classifier_dropout=0.0))
        batching = {"per_device_train_batch_size": size, "gradient_accumulation_steps": 16 // size}
        train(
            models[-1], tokenizer, tmp_path, optim="sgd", max_grad_norm=0, gradient_checkpointing=size == 4, **batching
        )
    assert_same_weights(*models, atol=1e-6)


def test_a_saved_classifier_works_in_a_pipeline(saved, tokenizer):
    logits = AutoModel.from_pretrained(saved)(**tokenizer(CORPUS[0], return_tensors="pt")).logits[0]
    (found,) = pipeline("text-classification", str(saved), device="cpu")(CORPUS[0])
    assert found == {"label": ["no", "yes"][logits.argmax()], "score": pytest.approx(logits.softmax(0).max().item())}


def test_a_classifier_is_not_opened_as_a_vae(saved, cli):
    for load in (LatentSpace.from_pretrained, OptimusForVAE.from_pretrained):
        with pytest.raises(ValueError, match=r"is a classifier.*OptimusForSequenceClassification"):
            load(saved)
    with pytest.raises(ValueError, match=r"is a classifier.*AutoTokenizer"):
        OptimusProcessor.from_pretrained(saved)
    status, _, error = cli("sample", "--model", saved)
    assert (status, "is a classifier" in error) == (2, True)


def test_bad_folders_and_settings_are_refused(trained, saved, backbone, tmp_path):
    for source, options, message in (
        (backbone("bert"), {}, "neither an Optimus VAE nor a classifier"),
        (trained, {"num_labels": 0}, "num_labels"),
        (trained, {"freeze_encoder": "no"}, "freeze_encoder"),
        (saved, {"classifier_dropout": 2}, "classifier_dropout"),
        (saved, {"num_labels": 5}, "ignore_mismatched_sizes"),
        (saved, {"original_encoder": True}, "needs the VAE"),
    ):
        with pytest.raises(ValueError, match=message):
            Classifier.from_pretrained(source, **options)
    model = Classifier.from_pretrained(saved, num_labels=5, ignore_mismatched_sizes=True)
    assert 0 < model.classifier.weight.std() < 0.1
    with pytest.raises(ValueError, match="would be lost"):
        model.save_pretrained(shutil.copytree(trained, tmp_path / "vae"))
    with pytest.raises(ValueError, match="is a file"):
        model.save_pretrained(saved / "config.json")
    (saved / "config.json").write_text(
        json.dumps(json.loads((saved / "config.json").read_text()) | {"format_version": 2})
    )
    with pytest.raises(ValueError, match="Upgrade"):
        Classifier.from_pretrained(saved)


def test_the_decoders_tokens_and_overlong_inputs_are_refused(trained, tokenizer):
    model = Classifier.from_pretrained(trained)
    with pytest.raises(ValueError, match=r"processor\.encoder_tokenizer"):
        model(**AutoTokenizer.from_pretrained(trained)(CORPUS[0], return_tensors="pt"))
    with pytest.raises(ValueError, match="the encoder takes 40"):
        model(**tokenizer("dog " * 50, return_tensors="pt"))
