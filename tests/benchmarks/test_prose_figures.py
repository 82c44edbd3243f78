"""`benchmarks.faithful` and `benchmarks.jobs`, with the built-in grammar for prose."""

import gzip
import random
from dataclasses import replace
from importlib import import_module
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
from running import commands_in_process, drawn, report_of, run, write
from sacrebleu import corpus_bleu
from sklearn.linear_model import LogisticRegression
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.faithful import learned_part, paths, prose, refinement, round_trips, sentences
from benchmarks.jobs import __main__ as jobs
from benchmarks.jobs.edits import on_prose
from optimus_hf import LatentSpace, OptimusConfig, OptimusForVAE
from optimus_hf.data.grammar import TENSES, all_factors

FACTORS = random.Random(0).sample(all_factors(), 1500)
TEXTS = [each.text for each in FACTORS]
SOURCES = {name: TEXTS[10 * place : 10 * place + 10] for place, name in enumerate(prose.SET_ASIDE)}
SOURCES["wice"] = [f"{text[:-1]} and rests at the market and waits." for text in SOURCES["wice"]]  # beyond the grammar
FINAL = [text for lines in SOURCES.values() for text in lines[5:7]]  # two of each source's second half
EVERYDAY = {"snli": [*TEXTS[50:55], SOURCES["wice"][0]], "common_voice": TEXTS[56:62]}
TRAINING = TEXTS[100:]
INTENTS = [
    (each.text, tense) for tense in TENSES for each in [each for each in FACTORS[100:] if each.tense == tense][:2]
]
ASKED = [(each.text, each.tense) for each in FACTORS[:40]]


def in_tense(factors, tense):
    return [replace(each, tense=tense).text for each in factors]


def with_tenses(factors):
    return "\n".join(map("{{{}|{}|{}}}".format, *(in_tense(factors, tense) for tense in sentences.TENSES)))


EXAMPLES, EDITED = FACTORS[60:72], FACTORS[72:78]
TENSE_ROWS = {"EXAMPLES": with_tenses(EXAMPLES), "TESTS": {"final": with_tenses(EDITED)}}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    (data / "prose/broad").mkdir(parents=True)
    for name, lines in (SOURCES | {"novels": TRAINING[:700]}).items():
        (data / f"prose/broad/{name}.txt.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    for name, lines in EVERYDAY.items():
        write(data / name / "test.txt", lines)
    write(data / "snli/train.txt", TRAINING[700:])
    for split, rows in {"train": INTENTS, "test": ASKED}.items():
        write(data / f"prose/intents/tenses_{split}.csv", ["text,label", *map(",".join, rows)])
    return data


@pytest.fixture(scope="module")
def broad(data):
    return data / "prose/broad"


@pytest.fixture(scope="module")
def worded(space, tmp_path_factory):
    """The folder of a model whose learned part is `space`. Its editor is untrained."""
    torch.manual_seed(0)
    model = OptimusForVAE(OptimusConfig(**space.model.config.to_dict() | {"latent_size": 214, "wording_tokens": 24}))
    model.load_state_dict(space.model.state_dict(), strict=False)
    LatentSpace(model, space.processor).save_pretrained(folder := tmp_path_factory.mktemp("worded"))
    return folder


@pytest.fixture
def job(data, monkeypatch):
    """Runs a job -> its report and its tables."""

    def job(name, model, **constants):
        for constant, value in constants.items():
            monkeypatch.setattr(import_module(f"benchmarks.jobs.{name}"), constant, value)
        report = report_of(jobs, name, data, "--model", model)
        return report, drawn(f"job_{name}", report)

    return job


def same(ours, theirs):
    return fmean(one == other for one, other in zip(ours, theirs, strict=True))


def perplexity(critic, texts):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(critic), AutoTokenizer.from_pretrained(critic)
    rows = [torch.tensor([[tokenizer.eos_token_id, *tokenizer(text)["input_ids"]]]) for text in texts]
    counts = [row.numel() - 1 for row in rows]
    nats = sum(model(row, labels=row).loss * count for row, count in zip(rows, counts, strict=True))
    return (nats / sum(counts)).exp().item()


def exact_edits(space, source, target):
    direction = (space.encode(in_tense(EXAMPLES, target)) - space.encode(in_tense(EXAMPLES, source))).mean(0)
    return same(space.decode(space.encode(in_tense(EDITED, source)) + direction), in_tense(EDITED, target))


def test_no_training_sentence_is_set_aside_and_the_halves_share_none(broad, tmp_path):
    run(prose, broad, tmp_path / "train.txt", TRAINING_SENTENCES=700)
    assert sorted((tmp_path / "train.txt").read_text().splitlines()) == sorted(TRAINING[:700])
    with pytest.raises(FileExistsError):
        run(prose, broad, tmp_path / "train.txt")
    tuning, final = (prose.set_aside(broad, half) for half in prose.HALVES)
    assert {name: tuning[name] + final[name] for name in SOURCES} == SOURCES


@pytest.mark.parametrize("rows", [sentences.EXAMPLES, *sentences.TESTS.values()], ids=["examples", *sentences.TESTS])
def test_each_written_sentence_has_its_three_tenses(rows):
    for present, past, future in zip(*(sentences.in_tense(rows, tense) for tense in sentences.TENSES), strict=True):
        assert present != past and " will " in future and not set(present + past + future) & set("{|}")


def test_refinement(broad, trained, space):
    report = report_of(refinement, broad, "--model", trained, "--each", 2, "--budget", 2)
    plain, refined = (space.reconstruct(FINAL, refine=budget) for budget in (False, 2))
    assert report["exact"]["all"] == {"sentences": 10, "plain": same(plain, FINAL), "refined": same(refined, FINAL)}
    assert report["bleu"]["plain"] == pytest.approx(corpus_bleu(plain, [FINAL]).score)
    rows = drawn("refinement", report)["refinement"]
    assert [row[0] for row in rows] == ["all", *SOURCES, "1 to 10 words", "11 to 20 words"]
    assert rows[-1][1:3] == ["2", "0.0%"]


def test_paths(broad, data, trained, critic, tmp_path):
    flags = "--model", trained, "--judge", critic, "--pairs", 2, "--paths", tmp_path / "paths.txt"
    report = report_of(paths, broad, *flags, "--everyday", data / "common_voice/test.txt")
    written = [block.splitlines() for block in (tmp_path / "paths.txt").read_text().strip().split("\n\n")]
    found = [path for title, *path in written if title == "# everyday, gradual"]
    ends, figures = [text for path in found for text in path[::6]], report["sets"]["everyday"]["gradual"]
    assert len(ends) == 4 and set(ends) <= set(EVERYDAY["common_voice"])
    assert figures["distinct"] == fmean(len(set(path)) for path in found)
    assert figures["end_perplexity"] == pytest.approx(perplexity(critic, ends), rel=1e-3)
    middles = [text for path in found for text in path[2:5]]
    assert figures["middle_perplexity"] == pytest.approx(perplexity(critic, middles), rel=1e-3)
    rows = drawn("paths", report)["gradual-paths"]
    assert [row[:2] for row in rows] == [[name, method] for name in ("prose", "everyday") for method in paths.METHODS]


def test_the_learned_part_scores_as_the_plain_model_that_it_is(broad, worded, trained, space, critic):
    constants = {"EACH": 2, "SAMPLES": 6, "JUDGE": critic, **TENSE_ROWS}
    report = report_of(learned_part, broad, "--model", worded, "--plain", trained, **constants)
    bleu, plain = corpus_bleu(space.reconstruct(FINAL), [FINAL]).score, report["models"]["plain"]
    assert [each["bleu_without_wording"] for each in report["models"].values()] == pytest.approx([bleu, bleu])
    assert plain["sample_perplexity"] == pytest.approx(perplexity(critic, space.sample(6, seed=0)), rel=1e-3)
    counts = [f"{6 * exact_edits(space, *edit):.0f} of 6" for edit in learned_part.EDITS]
    assert drawn("learned_part", report)["learned-part"][1][3:] == counts != ["0 of 6"] * 3


def test_round_trips_are_exact_as_far_as_the_wording_goes(broad, backbone, space, tmp_path, monkeypatch):
    monkeypatch.setattr(prose, "TRAINING_SENTENCES", 40)
    flags = ["--encoder", backbone("bert"), "--decoder", backbone("gpt2"), "--output-dir", tmp_path / "model"]
    flags += ["--wording-tokens", 20, "--learned-size", 8, "--max-steps", 2, "--prior-components", 0]
    with commands_in_process():
        report = report_of(round_trips, broad, *flags, EACH=5, LONG_ROWS=1, LENGTHS=(10, 22))
    texts = [f" {text}" for lines in SOURCES.values() for text in lines[5:]]
    assert report["most_tokens_in_the_half"] == max(map(len, space.processor.tokenizer(texts)["input_ids"]))
    assert (report["steps"], report["sentences"]) == (2, 25)
    *others, longest = drawn("round_trips", report)["round-trips"]
    assert [share for _, share in others] == ["100.0%"] * 8 and longest == ["runs of 22 words of news", "0.0%"]


def test_the_job_of_round_trips(job, worded, space):
    report, tables = job("round_trips", worded, EACH=2)
    assert report["exact"] == dict.fromkeys(SOURCES, 1.0)
    texts = EVERYDAY["snli"]
    written = space.reconstruct(texts)
    cells = [f"{same(written, texts):.1%}", f"{corpus_bleu(written, [texts]).score:.1f}"]
    assert tables["job-round-trips"][5] == ["snli", "blank", "6", *cells] and cells[0] != "100.0%"


def test_the_job_of_agreement_takes_short_files_whole(job, worded):
    assert job("agreement", worded)[1]["job-agreement"] == [["kept", "12 of 12"], ["blank", "12 of 12"]]


def test_the_job_of_edits(job, trained, space, tmp_path, monkeypatch):
    model = OptimusForVAE.from_pretrained(trained)
    moves = {tense: space.direction(in_tense(EXAMPLES, "present"), in_tense(EXAMPLES, tense)) for tense in TENSES}
    moves |= dict.fromkeys(("positive", "negative"), torch.zeros(space.latent_size))
    model.config.directions, model.directions = list(moves), torch.stack(list(moves.values()))
    LatentSpace(model, space.processor).save_pretrained(tmp_path / "model")
    texts = [text for text, back in zip(TEXTS[:20], space.reconstruct(TEXTS[:20]), strict=True) if text == back][:6]
    monkeypatch.setattr("benchmarks.shipped_model.ANALOGIES", 4)
    report, tables = job("edits", tmp_path / "model", prose=lambda *_: {"cebab_reviews": texts}, **TENSE_ROWS)
    share = exact_edits(space, "present", "past")
    assert share and report["tenses"]["present to past"] == {"from pairs": share, "by name": share}
    assert report["tenses"]["past to present"]["by name"] == 0  # that direction is zero
    changed = 1 - same(space.decode(space.encode(texts) + moves["future"]), texts)
    assert changed and report["prose"]["future"]["changed"] == pytest.approx(changed)
    assert tables["job-prose"][-1] == ["negative", "0%", "–"]


def test_a_line_with_no_word_has_no_name_to_lose():
    space = SimpleNamespace(directions=["any"], edit=lambda *_: ["!"])
    assert on_prose(space, ["..."]) == {"any": {"changed": 1.0, "kept": 1.0}}


def test_the_job_of_augmentation(job, trained, space):
    report, tables = job("augmentation", trained, SETS=["tenses"], EXAMPLES=2, ADDED=1, SEEDS=2)
    (texts, labels), (asked, answers) = (zip(*rows, strict=True) for rows in (INTENTS, ASKED))
    accuracy = LogisticRegression(C=100).fit(space.embed(texts), labels).score(space.embed(asked), answers)
    assert [each["embed"] for each in report["accuracy"]["tenses"]["nothing"]] == [accuracy] * 2
    embed, words = tables["job-augmentation"]
    assert embed[:3] == ["tenses", "embed", f"{accuracy:.3f}"] and words[1] == "tf-idf" and len(words) == 5


def test_the_job_of_embedding(job, data, trained, space, backbone):
    pytest.importorskip("sentence_transformers")
    pairs = TEXTS[:12], TEXTS[12:24]
    scores = torch.cosine_similarity(*map(space.embed, pairs)).exp().tolist()  # in the cosines' order, but not linear
    write(data / "glue/stsb/dev.tsv", [("sentence1", "sentence2", "label"), *zip(*pairs, scores, strict=True)])
    report, tables = job("embedding", trained, PEER=backbone("bert"))
    embed, learned, peer = (value for _, value in tables["job-embedding"])
    assert report["pairs"] == 12 and embed == learned == "1.000" != peer


def test_the_job_of_samples(job, trained, space, critic):
    report, tables = job("samples", trained, SAMPLES=12, SETS=2, JUDGE=critic)
    samples = space.sample(12, seed=0) + space.sample(12, seed=1)
    known = {*TRAINING, *(text for lines in SOURCES.values() for text in lines)}
    assert 0 < report["samples"]["copied"] == fmean(text in known for text in samples) < 1
    real = [text for lines in EVERYDAY.values() for text in lines]
    assert report["real"]["perplexity"] == pytest.approx(perplexity(critic, real), rel=1e-3)
    assert tables["job-samples"][1][:3] == ["real", "12", f"{fmean(len(text.split()) for text in real):.1f}"]


def test_the_job_of_variations_counts_a_missing_one_as_unusable(job, trained, backbone, monkeypatch):
    pytest.importorskip("sentence_transformers")

    def vary(_, texts, n, seed):
        return [[f"Two dogs and {text}", text] for text in texts]

    monkeypatch.setattr(LatentSpace, "vary", vary)
    for alike, usable in (-1, "33%"), (1.1, "0%"):
        tables = job("variations", trained, EACH=2, JUDGE=backbone("bert"), ALIKE=alike)[1]
        assert tables["job-variations"] == [[name, "67%", usable] for name in (*SOURCES, "all")]
