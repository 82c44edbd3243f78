import json

import pytest
import torch
from peft import IA3Config, LNTuningConfig, LoraConfig, PeftModel, PromptTuningConfig, get_peft_model
from tiny import SENTENCES, assert_same_weights
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
    pipeline,
)

from optimus_hf import BetaScheduleCallback, LatentSpace, OptimusForSequenceClassification, OptimusForVAE, fit_prior
from optimus_hf.tasks import SentenceClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

TARGETS = ["query", "value", "c_attn"]
ADAPTERS = {
    "lora": lambda: LoraConfig(target_modules=TARGETS),
    "causal": lambda: LoraConfig(target_modules=TARGETS, task_type="CAUSAL_LM"),
    "all-linear": lambda: LoraConfig(target_modules="all-linear"),
    "dora": lambda: LoraConfig(target_modules=TARGETS, use_dora=True),
    "copies": lambda: LoraConfig(target_modules=TARGETS, modules_to_save=["posterior_head", "to_memory"]),
    "tied": lambda: LoraConfig(target_modules=["query", "lm_head"]),
    "norms": lambda: LNTuningConfig(target_modules=["LayerNorm"]),
    "ia3": lambda: IA3Config(target_modules=[*TARGETS, "c_fc"], feedforward_modules=["c_fc"]),
}
DESIGNS = {"plain": {}, "wording": {"learned_size": 8, "wording_tokens": 16}, "bn": {"bn_gamma": 0.6}}


def behaviour(space):
    latents = space.encode(SENTENCES[:6])
    return (
        latents,
        space.score(SENTENCES[:6], latents.roll(1, 0)),
        space.score(SENTENCES[:6], latents + 0.3 * space.direction(*SENTENCES[:2])),
    )


def assert_behave_alike(first, second):
    torch.testing.assert_close(behaviour(first), behaviour(second), atol=2e-3, rtol=1e-4)


@pytest.fixture
def adapted(build, tmp_path):
    def adapted(adapter="lora", design="plain", delta=False):
        LatentSpace(*build(**DESIGNS[design])).save_pretrained(tmp_path / "base", delta=delta)
        space = LatentSpace.from_pretrained(tmp_path / "base")
        return get_peft_model(space.model, ADAPTERS[adapter]()), space.processor

    return adapted


@pytest.mark.parametrize(
    ("adapter", "design"),
    [*((name, "plain") for name in ADAPTERS), ("all-linear", "wording"), ("lora", "bn"), ("copies", "bn")],
)
def test_every_way_of_saving_a_trained_adapter_reopens(adapted, make_trainer, tmp_path, adapter, design):
    model, processor = adapted(adapter, design, delta=adapter in ("lora", "tied"))
    frozen = {name: weight.clone() for name, weight in model.named_parameters() if not weight.requires_grad}
    trainer = make_trainer(model, processor, learning_rate=2e-2)
    trainer.train()
    torch.testing.assert_close({name: model.get_parameter(name) for name in frozen}, frozen, atol=0, rtol=0)
    space = LatentSpace(model, processor)
    with pytest.raises(AssertionError):
        assert_behave_alike(space, LatentSpace.from_pretrained(tmp_path / "base"))

    trainer.save_model()
    space.save_pretrained(tmp_path / "whole")
    space.save_pretrained(tmp_path / "delta", delta=True)
    model.save_pretrained(tmp_path / "adapter")
    LatentSpace.from_pretrained(tmp_path / "adapter").save_pretrained(tmp_path / "again", delta=True)
    for name in ("run", "whole", "delta", "adapter", "again"):
        assert_behave_alike(LatentSpace.from_pretrained(tmp_path / name), space)
    by_peft = PeftModel.from_pretrained(OptimusForVAE.from_pretrained(tmp_path / "base"), tmp_path / "adapter")
    for opened in (by_peft, AutoModel.from_pretrained(tmp_path / "adapter")):
        assert_behave_alike(LatentSpace(opened, processor), space)
    batch = processor(SENTENCES[:3], return_tensors="pt")
    assert model.generate(**batch).equal(space.model.generate(latents=space.encode(SENTENCES[:3])))


@pytest.mark.parametrize("adapter", ["lora", "causal"])
def test_the_stock_trainer_saves_an_adapter_that_every_entry_opens(adapted, tmp_path, cli, adapter):
    model, processor = adapted(adapter, "wording")
    fit_prior(model, processor, SENTENCES, components=1)
    rows = [processor(text) for text in SENTENCES]
    options = {"max_steps": 3, "learning_rate": 2e-2, "use_cpu": True, "save_strategy": "no", "disable_tqdm": True}
    given = {"train_dataset": rows, "processing_class": processor, "callbacks": [BetaScheduleCallback()]}
    trainer = Trainer(
        model, TrainingArguments(tmp_path / "run", **options), DataCollatorWithPadding(processor), **given
    )
    trainer.train()
    trainer.save_model()
    space = LatentSpace(model, processor)
    space.save_pretrained(tmp_path / "whole")
    for name in ("run", "whole"):
        assert_behave_alike(LatentSpace.from_pretrained(tmp_path / name), space)
    by_command = json.loads(cli("encode", SENTENCES[0], "--model", tmp_path / "run", "--json")[1])[0]
    vectors = torch.tensor([by_command, pipeline("feature-extraction", tmp_path / "run")(SENTENCES[0])])
    torch.testing.assert_close(vectors, space.encode(SENTENCES[:1] * 2), atol=1e-4, rtol=0)


@pytest.mark.parametrize("adapter", ["lora", "copies", "ia3"])
def test_a_resumed_run_ends_with_the_same_weights(adapted, make_trainer, tmp_path, adapter):
    options = {"save_strategy": "steps", "save_steps": 2}
    first, second = (make_trainer(*adapted(adapter), **options) for _ in range(2))
    first.train()
    second.train(str(tmp_path / "run/checkpoint-2"))
    assert_same_weights(first.model, second.model)


@pytest.mark.parametrize("delta", [False, True])
def test_an_adapter_beside_its_model_counts_once_and_is_not_saved_over(adapted, make_trainer, tmp_path, delta):
    model, processor = adapted(delta=delta)
    make_trainer(model, processor, learning_rate=2e-2).train()
    model.save_pretrained(tmp_path / "base")
    space = LatentSpace(model, processor)
    assert_behave_alike(LatentSpace.from_pretrained(tmp_path / "base"), space)
    with pytest.raises(ValueError, match="holds a peft adapter"):
        space.save_pretrained(tmp_path / "base")


def test_an_adapter_from_transformers_own_method_is_saved_too(build, make_trainer, tmp_path):
    model, processor = build()
    model.add_adapter(ADAPTERS["lora"]())
    trainer = make_trainer(model, processor, learning_rate=2e-2)
    trainer.train()
    trainer.save_model()
    assert_behave_alike(LatentSpace.from_pretrained(tmp_path / "run"), LatentSpace(model, processor))


def test_an_adapter_names_an_included_model_by_no_path(shipped, trained, tmp_path):
    space = LatentSpace.from_pretrained()
    model = get_peft_model(space.model, LoraConfig(target_modules=TARGETS, init_lora_weights=False))
    model.save_pretrained(tmp_path, save_embedding_layers=False)
    assert [path.name for path in tmp_path.iterdir() if str(trained).encode() in path.read_bytes()] == []
    assert_behave_alike(LatentSpace.from_pretrained(tmp_path), LatentSpace(model, space.processor))


def test_an_adapter_is_not_merged_into_weights_that_it_was_not_trained_on(adapted, make_trainer, tmp_path):
    model, processor = adapted()
    make_trainer(model, processor).train()
    model.save_pretrained(tmp_path / "first")
    with pytest.raises(ValueError, match="is_trainable"):
        get_peft_model(OptimusForVAE.from_pretrained(tmp_path / "first"), ADAPTERS["lora"]())
    with pytest.raises(ValueError, match="target_modules"):
        make_trainer(model, processor, encoder_tuning="lora")

    tuned = OptimusForVAE.from_pretrained(tmp_path / "base")
    make_trainer(tuned, processor, max_steps=1, learning_rate=5e-5).train()
    get_peft_model(tuned, ADAPTERS["lora"]()).save_pretrained(tmp_path / "on-unsaved")
    with pytest.raises(ValueError, match="trained on other weights"):
        LatentSpace.from_pretrained(tmp_path / "on-unsaved")
    LatentSpace(model, processor).save_pretrained(tmp_path / "base")
    with pytest.raises(ValueError, match="trained on other weights"):
        LatentSpace.from_pretrained(tmp_path / "first")


def test_a_classifier_starts_from_the_adapted_encoder(adapted, make_trainer, tmp_path):
    model, processor = adapted()
    make_trainer(model, processor, learning_rate=2e-2).train()
    model.save_pretrained(tmp_path / "adapter")
    encoder = OptimusForVAE.from_pretrained(tmp_path / "adapter").encoder
    assert_same_weights(SentenceClassifier.from_pretrained(tmp_path / "adapter").model.encoder, encoder)
    assert_same_weights(AutoModelForSequenceClassification.from_pretrained(tmp_path / "adapter").encoder, encoder)


def test_what_cannot_work_is_named(adapted, build, tmp_path):
    model, processor = build()
    get_peft_model(model, ADAPTERS["lora"]()).save_pretrained(tmp_path / "orphan")
    with pytest.raises(ValueError, match=r"only an adapter.*had not been saved"):
        LatentSpace.from_pretrained(tmp_path / "orphan")
    adapted()[0].save_pretrained(tmp_path / "cut")
    (tmp_path / "cut/adapter_model.safetensors").write_bytes(b"")
    with pytest.raises(ValueError, match=r"adapter in .* is damaged"):
        LatentSpace.from_pretrained(tmp_path / "cut")
    sizes = {"num_layers": 2, "token_dim": 32, "num_attention_heads": 4, "num_virtual_tokens": 2}
    with pytest.raises(ValueError, match="Prompt tuning"):
        LatentSpace(get_peft_model(build()[0], PromptTuningConfig(task_type="CAUSAL_LM", **sizes)), processor)


def test_a_classifier_is_saved_with_its_adapters_merged(space, trained, tmp_path):
    config = LoraConfig(target_modules=["query"], task_type="SEQ_CLS", init_lora_weights=False)
    model = get_peft_model(OptimusForSequenceClassification.from_pretrained(trained, num_labels=3), config)
    SentenceClassifier(model, space.processor).save_pretrained(tmp_path)
    batch = space.processor.encoder_tokenizer(SENTENCES, padding=True, return_tensors="pt")
    opened = OptimusForSequenceClassification.from_pretrained(tmp_path)
    torch.testing.assert_close(opened(**batch).logits, model.eval()(**batch).logits)
