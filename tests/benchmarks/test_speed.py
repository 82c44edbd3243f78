"""The benchmark's baseline must compute what the package computes, or the comparison means nothing."""

import json
import os
import re
import subprocess
import sys

import pytest
import torch
from tiny import CORPUS, SENTENCES

from benchmarks.redraw.speed import DRAWINGS
from benchmarks.speed import included
from benchmarks.speed.__main__ import tables
from benchmarks.speed.baseline import Baseline
from benchmarks.speed.operators import ProfiledTurn
from benchmarks.speed.turns import ROOT, Contender, interleave
from optimus_hf import LatentSpace, evaluate_vae, get_recipe


@pytest.fixture
def pair(build):
    model, processor = build(add_boundary_tokens=True, dropout=0.0)
    return LatentSpace(model, processor, quiet=True), Baseline(model, processor)


def test_the_baseline_encodes_scores_and_decodes_as_the_package_does(pair):
    space, baseline = pair
    latents, batch = space.encode(SENTENCES), baseline.batch(SENTENCES)
    torch.testing.assert_close(baseline.encode(SENTENCES), latents, atol=1e-4, rtol=0)
    nll = baseline.nll(batch["input_ids"], batch["labels"], latents)
    torch.testing.assert_close(nll, -space.score(SENTENCES, latents), atol=1e-3, rtol=0)
    ours = space.interpolate(*SENTENCES[:2], 5, "linear", min_new_tokens=6, max_new_tokens=6)
    assert baseline.interpolate(*SENTENCES[:2], 5, 6) == ours


def test_the_baseline_estimates_the_same_likelihood(build):
    model, processor = build(add_boundary_tokens=True, latent_size=2, injection_initializer_range=1.0)
    with torch.no_grad():  # a posterior wider than the prior, so that the weights matter and are bounded
        model.encoder.pooler.dense.bias.fill_(10.0)
        model.posterior_head.linear.weight.fill_(1.5 / 32)
    ours = evaluate_vae(model, processor, SENTENCES[:2], samples=1000)["nll"]
    assert Baseline(model, processor).importance_weighted_nll(SENTENCES[:2], 1000) == pytest.approx(ours, abs=0.25)


def test_the_baseline_takes_the_same_training_step(pair):
    space, baseline = pair
    torch.manual_seed(0)
    ours = space.model.train()(**baseline.batch(SENTENCES)).loss
    ours.backward()
    torch.nn.utils.clip_grad_norm_(space.model.parameters(), 1.0)
    torch.manual_seed(0)
    loss = baseline.train().train_step(SENTENCES, torch.optim.SGD(baseline.parameters(), lr=1.0))
    assert loss == pytest.approx(ours.item(), rel=1e-5)
    weight = space.model.to_memory.linear.weight
    torch.testing.assert_close(baseline.to_memory.weight, weight - weight.grad)


@pytest.mark.slow
def test_the_command_runs_on_random_models():
    jobs = ["encode", "train", "decode", "interpolate", "likelihood"]
    flags = "--random", "tiny", "--repeats", "2", "--dtypes", "float32", "--json", "--jobs", *jobs
    run = subprocess.run([sys.executable, "-m", "benchmarks.speed", *flags], cwd=ROOT, stdout=subprocess.PIPE)
    report = json.loads(run.stdout)
    for job in jobs:
        baseline, ours = report["jobs"][job].values()
        assert len(ours["turns"]) == 2
        assert ours["operations"] / ours["sentences"] == pytest.approx(
            baseline["operations"] / baseline["sentences"], 0.05
        )
        assert ours["range"][0] <= ours["sentences_per_second"] <= ours["range"][1]
        assert f"{ours['speedup']:.{int(ours['speedup'] < 10)}f}×" in tables(report)


@pytest.mark.slow
@pytest.mark.skipif("LANGVAE_PYTHON" not in os.environ, reason="LANGVAE_PYTHON names no environment with LangVAE")
def test_langvae_does_each_of_its_jobs():
    python, fast = os.environ["LANGVAE_PYTHON"], get_recipe("fast")
    task = {"backbones": (fast.encoder, fast.decoder), "device": "cpu", "sentences": CORPUS[:10], "batch": 2}
    with Contender(python, "langvae_worker", task | {"job": "race", "seconds": 0, "held_out": CORPUS[:3]}) as contender:
        raced = contender.hear()
    assert (raced["steps"], len(raced["reconstructions"])) == (4, 3)  # the clock starts after the third step
    jobs = {"decode": {"latents": 3, "tokens": 4}, "train_frozen": {"sentences": CORPUS[:2], "caching": True}}
    entries = {job: (python, "langvae_worker", task | {"job": job} | more) for job, more in jobs.items()}
    results = interleave(entries, repeats=2)
    assert [(each["sentences"], len(each["turns"])) for each in results.values()] == [(3, 2), (2, 2)]


def test_stock_writes_as_many_tokens_as_each_job(space, monkeypatch):
    for name, value in {"TOKENS": range(99), "SHORT": range(99), "ALONE": 2, "TOGETHER": 3, "PATHS": 1}.items():
        monkeypatch.setattr(included, name, value)
    monkeypatch.setattr(included, "embedding", lambda *_: {"calls": 1, "rows": 2000, "ours": 2.0, "peer": 3.0})
    texts, stock = CORPUS[:: len(CORPUS) // 3][:3], included.Stock(space)
    steps = []
    stock.decoder.register_forward_hook(lambda _, __, output: steps.append(len(output.logits)))
    stock.write(3, 5)
    assert steps == [3] * 5
    jobs = included.measure(LatentSpace(space.model, space.processor, quiet=True), texts, repeats=1)
    written = [len(space.processor.tokenizer(f" {text}")["input_ids"]) + 1 for text in space.reconstruct(texts)]
    assert (jobs["decode/many"]["rows"], jobs["decode/many"]["tokens"]) == (3, round(sum(written) / 3))
    assert (jobs["sample/one"]["calls"], jobs["gradual path/one"]["rows"]) == (2, 1)
    table = DRAWINGS["included_speed"]({"jobs": jobs})["included-speed"]
    assert table.endswith("| embed | 2,000 | – | 2,000 | 3,000 | 1.50× |")


def test_the_profile_counts_only_the_second_turn(capsys):
    profiled, matrix = ProfiledTurn({}), torch.randn(200, 200)
    while profiled.next():
        (matrix @ matrix).exp() if profiled.turn == 2 else matrix.sort()
    profiled.finish({})
    shares = {name: float(share) for share, name in re.findall(r"([\d.]+)% (.*)", capsys.readouterr().out)}
    assert 0 < shares["matrix products"] <= 100
    assert "aten::exp" in shares and not shares.keys() & {"aten::sort", "aten::mm"}
