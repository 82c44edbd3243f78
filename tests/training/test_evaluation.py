import math

import pytest
from datasets import Dataset
from tiny import CORPUS, SENTENCES, assert_same_weights
from transformers import EarlyStoppingCallback

from optimus_hf import OptimusForVAE, VAETrainingArguments, evaluate_vae

HELD_OUT = CORPUS[::97]


def test_the_trainer_reports_what_evaluate_vae_does(space, make_trainer):
    datasets = {"rows": Dataset.from_dict({"text": SENTENCES}), "list": SENTENCES}
    datasets["stream"] = datasets["rows"].to_iterable_dataset()
    metrics = make_trainer(space.model, space.processor, eval_samples=2, seed=3).evaluate(datasets)
    report = evaluate_vae(space.model, space.processor, SENTENCES, samples=2, seed=3)
    for name in datasets:
        assert metrics[f"eval_{name}_loss"] == report["negative_elbo"]
        assert all(metrics[f"eval_{name}_{key}"] == report[key] for key in ("nll", "bleu", "mutual_information"))


def test_a_users_metrics_stand_beside_ours(space, make_trainer):
    def compute_metrics(prediction):
        return {"largest_kl": prediction.predictions[1].max()}

    trainer = make_trainer(space.model, space.processor, trainer={"compute_metrics": compute_metrics})
    metrics = trainer.evaluate(SENTENCES)
    assert metrics["eval_largest_kl"] > metrics["eval_kl"] and "eval_bleu" in metrics


@pytest.mark.parametrize(
    ("metric", "greater"),
    [("loss", False), ("eval_nll", False), ("perplexity_per_word", False), ("bleu", True), ("latent_gain", True)],
)
def test_each_metric_knows_which_way_is_better(metric, greater):
    assert VAETrainingArguments(metric_for_best_model=metric).greater_is_better is greater


@pytest.mark.parametrize(("metric", "best_of"), [("bleu", max), ("reconstruction", min)])
def test_early_stopping_keeps_the_checkpoint_from_before_a_collapse(trained, space, make_trainer, metric, best_of):
    trainer = make_trainer(
        OptimusForVAE.from_pretrained(trained),
        space.processor,
        CORPUS,
        trainer={"eval_dataset": HELD_OUT, "callbacks": [EarlyStoppingCallback(2)]},
        max_steps=500,
        beta_schedule="constant",
        beta_max=50.0,
        learning_rate=4e-3,
        eval_strategy="steps",
        save_strategy="steps",
        eval_steps=10,
        save_steps=10,
        load_best_model_at_end=True,
        metric_for_best_model=metric,
    )
    trainer.train()
    scores = [entry[f"eval_{metric}"] for entry in trainer.state.log_history if "eval_loss" in entry]
    assert trainer.state.global_step < 500
    assert trainer.evaluate()[f"eval_{metric}"] == best_of(scores) != scores[-1]
    assert_same_weights(trainer.model, OptimusForVAE.from_pretrained(trainer.state.best_model_checkpoint))


EVERY_STEP = {"eval_strategy": "steps", "eval_steps": 1, "save_strategy": "steps", "save_steps": 1, "max_steps": 2}


def test_a_metric_that_an_own_collator_cannot_give_is_refused_at_once(build, make_trainer):
    model, processor = build()
    own = {"eval_dataset": SENTENCES, "data_collator": lambda rows: processor(rows, return_tensors="pt")}
    trainer = make_trainer(model, processor, trainer=own, metric_for_best_model="bleu", **EVERY_STEP)
    with pytest.raises(ValueError, match="metric_for_best_model"):
        trainer.train()
    assert trainer.state.global_step == 0


def test_a_best_metric_that_overflows_ranks_last(build, make_trainer):
    settings = {"metric_for_best_model": "perplexity_per_word", **EVERY_STEP}
    trainer = make_trainer(*build(logvar_offset=-5000.0), trainer={"eval_dataset": SENTENCES[:4]}, **settings)
    assert trainer.evaluate()["eval_perplexity_per_word"] == float("inf")


@pytest.mark.parametrize(
    ("beta", "given", "used"), [(0.05, None, "reconstruction"), (0.05, "loss", "loss"), (1.0, None, "loss")]
)
def test_at_a_small_beta_the_default_choice_is_by_reconstruction(build, make_trainer, beta, given, used):
    settings = {"load_best_model_at_end": True, "beta_max": beta, "metric_for_best_model": given, **EVERY_STEP}
    trainer = make_trainer(*build(decode_length=2), trainer={"eval_dataset": SENTENCES[:4]}, **settings)
    trainer.train()
    assert trainer.state.best_metric == min(entry.get(f"eval_{used}", math.inf) for entry in trainer.state.log_history)
