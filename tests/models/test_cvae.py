import pytest
import torch
from datasets import Dataset
from tiny import VERBS

from optimus_hf import LatentSpace, Seq2SeqCVAE, Seq2SeqCVAEProcessor, evaluate_forms, plot_training
from optimus_hf.data.collator import TextCollator, all_inputs
from optimus_hf.evaluation.forms import character_bleu, gaussian_scores
from optimus_hf.models.forms import TENSES


@pytest.mark.parametrize(
    ("word", "reference", "expected"),
    [
        ("seems", "sends", 0.1257),
        ("spliling", "splitting", 0.4412),
        ("functionate", "function", 0.6787),
        ("launches", "heals", 0.0739),
        ("cut", "cut", 1),
        ("cat", "cut", (2 / 3 * 0.1 / 2 * 0.1) ** 0.33),
        ("", "cut", 0),
    ],
)
def test_character_bleu(word, reference, expected):
    assert character_bleu(word, reference) == pytest.approx(expected, abs=5e-5)


def test_gaussian_scores_count_as_the_exercise_does():
    scores = gaussian_scores([("a", "b"), ("a", "b"), ("b", "a"), ("c", "x")], [["a", "b"], ["a", "b"], ["c", "d"]])
    assert scores == {"sampled_rows": 4, "gaussian_word_score": 3 / 8, "gaussian_row_score": 1, "distinct_rows": 3}


def test_pairs_put_each_side_in_its_place(build_any):
    _, processor, _ = build_any("cvae")
    rows = processor.examples([dict(zip(TENSES, VERBS[0], strict=True))], "any")
    assert len(rows) == 16 and len(processor.examples(VERBS[:1])) == 4
    batch = TextCollator(processor)([rows[7]])
    read, written = (
        processor.decode(batch[name][0], skip_special_tokens=True) for name in ("encoder_input_ids", "labels")
    )
    assert (read, batch["encoder_condition_ids"].item(), written, batch["condition_ids"].item()) == (
        "balks",
        1,
        "balked",
        3,
    )
    assert processor("talks", condition="third", target="talks")["condition_ids"] == [1]
    assert all_inputs(Dataset.from_list(rows), processor).keys()[7] == ("balks", "third")


def test_the_condition_reaches_both_halves_and_each_latent_its_state(build_any):
    model, processor, _ = build_any("cvae", latent_every_step=False)
    space = LatentSpace(model, processor)
    assert not torch.isclose(*space.encode(["talk"] * 2, condition=["base", "past"])).any()
    assert not torch.isclose(*space.score(["talk"] * 2, torch.ones(8), condition=["base", "past"]))
    _, (hidden, cell) = model._start(torch.tensor([[0.0] * 8, [0.0] * 4 + [1.0] * 4]), torch.tensor(0))
    assert hidden[0, 0].equal(hidden[0, 1]) and not cell[0, 0].equal(cell[0, 1])


def test_without_teacher_forcing_the_decoder_reads_its_own_letters(build_any):
    model, processor, _ = build_any("cvae")
    model.config.teacher_forcing = 0.0
    model.decoder.head.bias.data[model.config.eos_token_id] = -20
    batch, z = processor(["plumping"] * 3, return_tensors="pt", condition="past"), 3 * torch.randn(3, 8)
    options = {"max_new_tokens": 9, "output_logits": True, "return_dict_in_generate": True}
    logits = torch.stack(model.generate(latents=z, condition_ids="past", **options).logits, 2)
    expected = torch.nn.functional.cross_entropy(logits, batch["labels"][:, 1:], reduction="none").sum(1)
    assert not torch.isclose(model(**batch, latents=z).nll, expected).any()  # evaluation always forces
    torch.testing.assert_close(model.train()(**batch, latents=z).nll, expected)


def test_it_learns_to_conjugate_and_logs_how(build_any, make_trainer):
    model, processor, _ = build_any("cvae", hidden_size=48, latent_size=16, logvar_offset=-3.0)
    data = processor.examples(VERBS, "any")
    settings = {"max_steps": 250, "per_device_train_batch_size": 32, "learning_rate": 2e-2, "beta_max": 0.02}
    settings |= {"final_teacher_forcing": 0.8, "logging_steps": 125, "eval_strategy": "steps"}
    trainer = make_trainer(model, processor, data, {"eval_dataset": data}, **settings)
    trainer.train()
    report = evaluate_forms(model, processor, VERBS, VERBS[:5], n=7)
    assert (report["conversions"], report["sampled_rows"], report["rows_seen_in_training"]) == (12 * len(VERBS), 7, 5)
    assert report["conversion_accuracy"] > 0.9
    history = trainer.state.log_history
    assert history[-2]["eval_conversion_bleu"] == pytest.approx(report["conversion_bleu"])
    assert [log["teacher_forcing"] for log in history if "loss" in log] == pytest.approx([0.9, 0.8], abs=1e-3)
    assert len(plot_training(history).axes) == 5
    space = LatentSpace(model, processor)
    assert space.conjugate(["talks", "Talks", "TALKS"], "third", "past") == ["talked", "Talked", "TALKED"]
    assert space.reconstruct(["Plumped", "talking"], condition=["past", "progressive"]) == ["Plumped", "talking"]
    assert space.interpolate("talks", "plumped", 3, "linear", condition=["third", "past"])[::2] == ["talked", "plumped"]
    assert space.interpolate("talks", "plumped", 3, condition=["third", "past"])[::2] == ["talks", "plumped"]
    columns = [space.sample(3, seed=0, condition=name) for name in TENSES]
    assert space.sample(3, seed=0) == ["\t".join(row) for row in zip(*columns, strict=True)]


def test_another_language_saves_its_alphabet_and_its_forms(tmp_path):
    processor = Seq2SeqCVAEProcessor.from_words(["Bär", "sich ärgern"], ["eins", "viele"])
    LatentSpace(Seq2SeqCVAE.from_processor(processor, hidden_size=16), processor).save_pretrained(tmp_path)
    space = LatentSpace.from_pretrained(tmp_path)
    assert space.conditions == space.processor.conditions == ["eins", "viele"]
    ids = space.processor("SICH Ba\u0308r")["input_ids"]
    assert space.processor.batch_decode(ids, skip_special_tokens=True) == ["sich bär"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda space: space.conjugate("tälk", "base", "past"), "character 'ä'"),
        (lambda space: space.conjugate("talk", "base", "future"), "base, third, progressive, past; got 'future'"),
        (lambda space: space.encode(["talk"], condition=["base", "past"]), "2 conditions for 1"),
        (lambda space: space.processor.examples([["a", "b", "", "d"]]), "Row 1 of table has no progressive form"),
        (lambda space: space.processor.examples(["talk"]), "Row 1"),
        (lambda space: space.model.generate(latents=torch.ones(8)), "condition_ids must be"),
        (lambda space: space.model.generate(latents=torch.ones(8), condition_ids=4), "from 0 to 3"),
        (
            lambda space: LatentSpace(space.model, Seq2SeqCVAEProcessor(space.processor.tokenizer, TENSES[::-1])),
            "conditions",
        ),
        (lambda space: space.impute("t_lk"), "Only an LstmVAE"),
    ],
)
def test_bad_input_is_named(build_any, call, message):
    with pytest.raises(ValueError, match=message):
        call(LatentSpace(*build_any("cvae")[:2]))


def test_a_model_of_sentences_has_no_conditions(build_any):
    space = LatentSpace(*build_any("lstm")[:2])
    for call in (lambda: space.sample(condition="past"), lambda: space.conjugate("a", "base", "past")):
        with pytest.raises(ValueError, match=r"(?i)cvae"):
            call()
