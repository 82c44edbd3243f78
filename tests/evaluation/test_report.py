import json
import math

import pytest
import sacrebleu
import torch
from tiny import CORPUS, SENTENCES

from optimus_hf import LatentSpace, evaluate_vae
from optimus_hf.evaluation.bleu import CorpusBleu
from optimus_hf.evaluation.printing import report_lines

KEYS = """sentences reconstruction kl negative_elbo nll perplexity_per_word perplexity_per_token mutual_information
    active_units bleu exact_match collapsed""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def report(space):
    return evaluate_vae(space.model, space.processor, SENTENCES, samples=3)


def test_each_perplexity_has_its_own_divisor(space, report):
    total, count = report["nll"] * len(SENTENCES), len(SENTENCES)
    words = sum(len(text.split()) for text in SENTENCES)
    tokens = sum(len(space.processor.tokenizer.tokenize(" " + text)) for text in SENTENCES)
    assert tokens > words
    assert report["perplexity_per_word"] == pytest.approx(math.exp(total / (words + count)))
    assert report["perplexity_per_token"] == pytest.approx(math.exp(total / (tokens + count)))
    assert report["perplexity_optimus"] == pytest.approx(math.exp(total / (tokens + 2 * count)))
    assert report["negative_elbo"] == pytest.approx(report["reconstruction"] + report["kl"])
    assert math.log(report["elbo_perplexity_per_word"]) == pytest.approx(
        report["negative_elbo"] * count / (words + count)
    )


def test_reconstruction_figures_are_those_of_each_rows_one_latent(space, report):
    decoded = space.decode(space.encode(SENTENCES))
    assert 0 < report["bleu"] == pytest.approx(sacrebleu.corpus_bleu(decoded, [SENTENCES]).score)
    assert 0 < report["exact_match"] == pytest.approx(sum(map(str.__eq__, decoded, SENTENCES)) / len(SENTENCES))


def test_bleu_in_pieces_is_sacrebleus_with_a_bootstraps_error(monkeypatch):
    monkeypatch.setattr("optimus_hf.evaluation.bleu._ROWS_AT_ONCE", 7)
    rows = torch.randint(len(CORPUS) - 9, (2, 600), generator=torch.Generator().manual_seed(0))
    references, predictions = [CORPUS[i] for i in rows[0]], [CORPUS[i + j % 9] for i, j in rows.T]
    ours = CorpusBleu().compute(predictions=predictions, references=references)
    theirs = sacrebleu.BLEU().corpus_score(predictions, [references], n_bootstrap=300)
    assert ours["bleu"] == pytest.approx(theirs.score)
    assert 1.96 * ours["bleu_stderr"] == pytest.approx(theirs._ci, rel=0.4)


def test_chunks_add_up_and_information_uses_a_subset(space, monkeypatch, report):
    monkeypatch.setattr("optimus_hf.evaluation.report._CHUNK", 10)
    monkeypatch.setattr("optimus_hf.evaluation.report.MAX_INFORMATION_SENTENCES", 25)
    chunked = evaluate_vae(space.model, space.processor, SENTENCES, samples=3)
    for key in ("sentences", "kl", "kl_stderr", "active_units", "bleu", "exact_match"):
        assert chunked[key] == pytest.approx(report[key], rel=1e-5)
    assert chunked["mutual_information_sentences"] == 25
    assert 2.5 < chunked["mutual_information"] <= chunked["mutual_information_ceiling"] + 1e-9 < math.log(26)


def test_the_reference_model(shared, cli, tmp_path):
    assert cli("convert", shared / "reference/checkpoint-100", tmp_path / "model")[0] == 0
    rows = [json.loads(line) for line in (shared / "reference/expected.jsonl").read_text("utf-8").splitlines()]
    command = "evaluate", shared / "reference/expected.jsonl", "--model", tmp_path / "model", "--json"
    one, all_at_once = (json.loads(cli(*command, "--batch-size", size)[1]) for size in (1, 64))
    assert one["kl"] == pytest.approx(sum(row["kl"] for row in rows) / len(rows), abs=1e-4)
    assert one.pop("bleu_signature") == all_at_once.pop("bleu_signature")
    assert one == pytest.approx(all_at_once, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("scale", [30, 1e4])
def test_a_huge_kl_still_gives_valid_json(build, scale):
    model, processor = build(pooling="mean")
    with torch.no_grad():
        model.posterior_head.linear.weight *= scale
    huge = evaluate_vae(model, processor, SENTENCES[:8], samples=2)
    assert set(KEYS) <= json.loads(json.dumps(huge, allow_nan=False)).keys()
    assert huge["perplexity_per_word"] is None
    printed = "\n".join(report_lines(huge))
    assert printed.index("BLEU is") < printed.index("the bounds are loose") < printed.index("perplexity_per_word")


@pytest.mark.parametrize(
    ("change", "first"),
    [
        ({"collapsed": True}, "The model is collapsed."),
        ({}, "From their latents, 25.0% of the texts come back exactly, and BLEU is 43.4 of 100."),
        ({"bleu_without_wording": 9.9, "exact_match_without_wording": 0.02}, "From the learned part alone, 2.0% of"),
        ({"conversion_accuracy": 0.956}, "It gets 95.6% of the conversions right"),
    ],
)
def test_the_printed_report_leads_with_what_to_act_on(space, change, first):
    report = evaluate_vae(space.model, space.processor, CORPUS[:2], samples=1)
    lines = report_lines(report | {"collapsed": False, "exact_match": 0.25, "bleu": 43.4} | change)
    assert lines[0].startswith(first)
    assert [line for line in lines if line and not line.startswith(" ")][-2].startswith("Likelihood")


def test_one_sentence_has_no_standard_errors(space):
    single = evaluate_vae(space.model, space.processor, CORPUS[:1], samples=2)
    assert {value for key, value in single.items() if key.endswith("_stderr")} == {None}
    assert (single["bleu"], single["mutual_information"], single["collapsed"]) == (100, 0, False)


def test_the_caller_is_left_as_it_was(build):
    model, processor = build(mean_norm="batch")
    state = torch.get_rng_state()
    first, second = (evaluate_vae(model.train(), processor, SENTENCES[:5], samples=2) for _ in range(2))
    assert first == second and model.training and torch.equal(torch.get_rng_state(), state)
    assert first != evaluate_vae(model, processor, SENTENCES[:5], samples=2, seed=1)


@pytest.mark.parametrize(
    ("sentences", "options", "message"),
    [([], {}, "no sentences"), ([*CORPUS, "dog " * 99], {}, "too long"), (CORPUS, {"samples": 0}, "samples")],
)
def test_bad_input_is_refused_before_any_work(space, monkeypatch, sentences, options, message):
    monkeypatch.delattr(LatentSpace, "posterior")
    with pytest.raises(ValueError, match=message):
        evaluate_vae(space.model, space.processor, sentences, **options)
