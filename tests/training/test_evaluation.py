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
