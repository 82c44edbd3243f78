import math
import random
import shutil

import pytest
import sacrebleu
import torch
from tiny import CORPUS, SENTENCES

from optimus_hf import evaluate_latent_space, evaluate_samples
from optimus_hf.data.grammar import all_factors
from optimus_hf.evaluation.diversity import copied, distinct_ngrams, self_bleu, words_of
from optimus_hf.evaluation.estimates import perplexity_ratio
from optimus_hf.evaluation.fluency import Critic
from optimus_hf.evaluation.probes import FACTORS, analogy_case
from optimus_hf.evaluation.reverse_perplexity import reverse_perplexity

CPU = torch.device("cpu")


def test_distinct_ngrams_and_copies_by_hand():
    assert [distinct_ngrams(["A dog, a dog", "a cat"], n) for n in (1, 2, 9)] == [4 / 7, 4 / 5, None]
    assert copied(["a dog runs .", "A dog run."], ["A dog runs"]) == [True, False]


@pytest.mark.parametrize("seed", range(4))
def test_self_bleu_is_sacrebleus(seed):
    generator = random.Random(seed)
    texts = [" ".join(generator.choices("abc", k=generator.randint(1, 14))) for _ in range(12)]
    others = [texts[shift:] + texts[:shift] for shift in range(1, len(texts))]
    expected = sacrebleu.corpus_bleu(texts, others, tokenize="none", smooth_method="none").score
    assert 0 < self_bleu(texts) == pytest.approx(expected)


def test_the_critics_perplexity_is_its_own_loss(backbone):
    critic = Critic(backbone("gpt2"), CPU)
    rows = [critic.tokenizer(critic.tokenizer.bos_token + text, return_tensors="pt").input_ids for text in SENTENCES]
    nats = sum(critic.model(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in rows)
    expected = math.exp(nats / sum(ids.numel() - 1 for ids in rows))
    assert critic.perplexity("x", [*SENTENCES, ""])["x"] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(ValueError, match="causal language model"):
        Critic(backbone("bert"), CPU)


def test_reverse_perplexity_finds_the_grammars_entropy_and_punishes_repetition():
    shuffled = random.Random(0).sample(CORPUS, 800)
    samples, real = shuffled[:500], shuffled[500:]
    ideal = math.exp(len(real) * math.log(len(CORPUS)) / sum(len(words_of(text)) + 1 for text in real))
    assert ideal < reverse_perplexity(samples, real, CPU, 0)["reverse_perplexity"] < 1.25 * ideal
    assert reverse_perplexity(samples[:3] * 20, real, CPU, 0)["reverse_perplexity"] > 3 * ideal


def test_sample_quality(space, backbone):
    samples = space.sample(60, seed=4, prior="standard")
    options = {"n": 60, "prior": "standard", "critic": backbone("gpt2"), "seed": 4}
    figures = evaluate_samples(space.model, space.processor, CORPUS[::50], CORPUS[::2], **options)
    assert figures["prior"] == "standard" and figures["self_bleu"] == self_bleu(samples)
    assert 0 < figures["copied_from_training"] == pytest.approx(sum(text in CORPUS[::2] for text in samples) / 60)


@pytest.mark.parametrize("factor", FACTORS)
def test_an_analogy_changes_one_factor_and_copying_never_solves_it(factor):
    factors_of, generator = {each.text: vars(each) for each in all_factors()}, random.Random(0)
    for _ in range(20):
        *given, answer = case = analogy_case(factor, generator)
        a, b, c, d = (factors_of[text] for text in case)
        assert answer not in given and a[factor] == c[factor] != b[factor]
        assert b == {**a, factor: b[factor]} and d == {**c, factor: b[factor]}


def test_probes_tell_a_trained_model_from_an_untrained_one(space, build, backbone):
    options = {"trials": 40, "critic": backbone("gpt2")}
    good = evaluate_latent_space(space.model, space.processor, CORPUS[::7], **options)
    bad = evaluate_latent_space(*build(decode_length=4), CORPUS[::7], **options)
    assert good["analogy_accuracy"] > 0.3 and good["new_midpoints"] > 0.5 and bad["analogy_accuracy"] == 0
    assert good["analogy_accuracy"] == pytest.approx(sum(good[f"analogy_accuracy_{f}"] for f in FACTORS) / 4)
    assert good["midpoint_perplexity_ratio"] == pytest.approx(good["midpoint_perplexity"] / good["endpoint_perplexity"])


def test_the_ratios_standard_error_is_its_spread_over_repeats():
    generator = torch.Generator().manual_seed(0)

    def figures():
        units = torch.randint(5, 15, (200,), generator=generator)
        common, own = torch.randn(2, 200, generator=generator)
        return perplexity_ratio("r", (units * (3.2 + common + 0.3 * own), units), (2 * units * (3 + common), 2 * units))

    ratios, errors = torch.tensor([list(figures().values()) for _ in range(400)]).T
    assert ratios.mean().item() == pytest.approx(math.exp(0.2), rel=0.01)
    assert errors.mean().item() == pytest.approx(ratios.std().item(), rel=0.1)


def test_the_critic_keeps_the_order_of_its_sentences(backbone):
    critic = Critic(backbone("gpt2"), CPU)
    alone = torch.cat([critic.losses([text])[0] for text in SENTENCES])
    torch.testing.assert_close(critic.losses(SENTENCES)[0], alone, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("pattern", "message"), [("*.safetensors", "weights"), ("tokenizer*", "tokenizer")])
def test_a_damaged_critic_is_named(backbone, tmp_path, pattern, message):
    for file in shutil.copytree(backbone("gpt2"), tmp_path / "critic").glob(pattern):
        file.write_bytes(b"damaged") if message == "weights" else file.unlink()
    with pytest.raises(ValueError, match=message):
        Critic(tmp_path / "critic", CPU)


def test_reverse_perplexity_trains_under_inference_mode():
    with torch.inference_mode():
        inside = reverse_perplexity(CORPUS[:20], CORPUS[20:30], CPU, 0)
    assert inside == reverse_perplexity(CORPUS[:20], CORPUS[20:30], CPU, 0)
