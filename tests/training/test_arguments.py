"""`Trainer`'s arguments are honoured, or refused by name."""

import pytest
import torch
from datasets import Dataset
from tiny import SENTENCES, assert_same_weights
from transformers import TrainerCallback

from optimus_hf import VAETrainer

DATA = SENTENCES[:14]  # a last batch that is short
EXACT = {"max_steps": 1, "optim": "sgd", "max_grad_norm": 0, "sample_posterior": False, "beta_schedule": "constant"}


def losses_of(trainer):
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


@pytest.mark.parametrize("steps", [1, 4])
def test_compute_loss_func_replaces_the_loss_at_any_accumulation(build, make_trainer, steps):
    def run(function, steps=steps):
        sizes = {"per_device_train_batch_size": 16 // steps, "gradient_accumulation_steps": steps}
        trainer = make_trainer(*build(dropout=0.0), DATA, {"compute_loss_func": function}, **sizes, **EXACT)
        return losses_of(trainer)[0], trainer

    plain, stock = run(None, 1)
    same, ours = run(lambda outputs, labels, num_items_in_batch: outputs.loss)
    assert same == pytest.approx(plain, rel=1e-4) and {"nll", "kl", "beta"} <= ours.state.log_history[0].keys()
    assert_same_weights(ours.model, stock.model, atol=1e-5)
    per_token, _ = run(lambda outputs, labels, num_items_in_batch: outputs.nll.sum() / num_items_in_batch)
    tokens = sum(map(len, stock.processing_class(DATA, padding=False)["labels"]))
    assert per_token == pytest.approx(stock.state.log_history[0]["nll"] * len(DATA) / tokens, rel=1e-3)


@pytest.mark.parametrize(("name", "dtype"), [("bf16_full_eval", torch.bfloat16), ("fp16_full_eval", torch.float16)])
@pytest.mark.parametrize("compute_metrics", [None, lambda _: {}], ids=["report", "own metrics"])
def test_full_eval_runs_in_half_precision_and_keeps_the_weights(build, make_trainer, name, dtype, compute_metrics):
    model, processor = build()
    seen = set()
    model.to_embedding.register_forward_hook(lambda module, inputs, output: seen.add(output.dtype))
    make_trainer(model, processor, trainer={"compute_metrics": compute_metrics}, **{name: True}).evaluate(DATA[:2])
    assert seen == {dtype}
    assert_same_weights(model, build()[0])


def test_the_card_has_the_batch_size_that_was_found(build, make_trainer, tmp_path):
    def limited(module, args, kwargs):
        if module.training and len(kwargs["input_ids"]) > 4:
            raise RuntimeError("CUDA out of memory.")

    model, processor = build()
    model.register_forward_pre_hook(limited, with_kwargs=True)
    trainer = make_trainer(model, processor, per_device_train_batch_size=8, auto_find_batch_size=True)
    trainer.train()
    trainer.save_model()
    assert model.config.training_run["settings"]["per_device_train_batch_size"] == 4
    assert "auto_find_batch_size" in (tmp_path / "run/README.md").read_text()


def test_prediction_loss_only_gives_the_loss_alone(build, make_trainer):
    figures = make_trainer(*build(), prediction_loss_only=True).evaluate(DATA)
    assert figures["eval_loss"] > 0 and "eval_bleu" not in figures


def test_a_length_column_groups_the_rows_of_a_collator_of_ones_own(build, make_trainer):
    model, processor = build()
    batches = []

    def collate(rows):
        batches.append({row["size"] for row in rows})
        return dict(processor([row["text"] for row in rows], return_tensors="pt"))

    data = Dataset.from_dict({"text": SENTENCES[:32], "size": [1, 9] * 16})
    make_trainer(model, processor, data, {"data_collator": collate}, length_column_name="size").train()
    assert batches and all(len(sizes) == 1 for sizes in batches)


@pytest.mark.parametrize(
    "settings",
    [{"neftune_noise_alpha": 50.0}, {"weight_decay": 5.0}, {"adam_beta1": 0.1}, {"data_seed": 3}, {"seed": 3}],
    ids=str,
)
def test_a_setting_changes_the_run(build, make_trainer, settings):
    common = {"new_weights_learning_rate": 0.01, "max_steps": 3}
    assert losses_of(make_trainer(*build(), **common, **settings)) != losses_of(make_trainer(*build(), **common))


def test_the_stock_constructors_arguments_are_used(build, make_trainer):
    model, processor = build()
    optimizer, ends = torch.optim.SGD(model.parameters(), 0.0), []
    callback = type("Ends", (TrainerCallback,), {"on_train_end": lambda *_, **__: ends.append(1)})
    given = {
        "optimizers": (optimizer, None),
        "callbacks": [callback],
        "preprocess_logits_for_metrics": lambda logits, labels: logits[1],
        "compute_metrics": lambda found: {"own_kl": found.predictions.mean()},
    }
    trainer = make_trainer(model, processor, trainer=given, include_num_input_tokens_seen=True)
    trainer.train()
    assert_same_weights(model, build()[0])
    figures = trainer.evaluate(DATA)
    assert ends and trainer.state.num_input_tokens_seen and figures["eval_own_kl"] == pytest.approx(figures["eval_kl"])
    fresh = VAETrainer(
        None, trainer.args, train_dataset=DATA, processing_class=processor, model_init=lambda: build()[0]
    )
    assert fresh.train().global_step == 4 and fresh.model.config.training_run["steps"] == 4


@pytest.mark.parametrize(
    "settings",
    [
        {"use_liger_kernel": True},
        {"remove_unused_columns": True},
        {"label_smoothing_factor": 0.1},
        {"optim_target_modules": ["attn"], "new_weights_learning_rate": 0.1},
    ],
    ids=str,
)
def test_what_cannot_work_is_refused_by_name(build, make_trainer, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        make_trainer(*build(), **settings)
