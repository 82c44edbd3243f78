import pytest
import torch
import torch.nn.functional as F
from tiny import SENTENCES, assert_same_weights

from optimus_hf.data.collator import token_counts
from optimus_hf.models.sampled_softmax import SampledSoftmax

COUNTS = 10_000 // torch.arange(1, 301) ** 2  # most tokens are never seen


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.nn.Linear(8, len(COUNTS)), torch.randn(5, 8), torch.tensor([0, 3, 3, 50, 299])


@pytest.mark.parametrize("size", [1, 20, 150, 299])
def test_the_chances_add_up_to_the_size(size):
    chances = SampledSoftmax(COUNTS, size).chances
    assert chances.sum().item() == pytest.approx(size, rel=1e-5)
    assert chances.min() > 0 and chances.max() <= 1 and (chances.diff() <= 0).all()


@pytest.mark.parametrize("size", [300, 10**6])
def test_the_whole_vocabulary_gives_the_exact_loss(batch, size):
    head, hidden, targets = batch
    exact = F.cross_entropy(head(hidden), targets, reduction="none")
    torch.testing.assert_close(SampledSoftmax(COUNTS, size).losses(head, hidden, targets), exact)


@torch.no_grad()
def test_the_normaliser_is_unbiased(batch):
    head, hidden, targets = batch
    softmax, exact = SampledSoftmax(COUNTS, 60), F.cross_entropy(head(hidden), targets, reduction="none")
    ratios = torch.stack([(softmax.losses(head, hidden, targets) - exact).exp() for _ in range(2000)])
    assert ratios.std(0).min() > 0.05
    torch.testing.assert_close(ratios.mean(0), torch.ones(5), atol=0.02, rtol=0)


def test_tokens_are_counted_as_the_decoder_writes_them(build):
    _, processor = build()
    texts, size = [f" {text}\n" for text in SENTENCES], len(processor.tokenizer)
    labels = processor(texts, return_tensors="pt")["labels"][:, 1:]
    assert token_counts(texts, processor, size, 0).equal(labels[labels != -100].bincount(minlength=size))


def test_a_run_resumes_exactly(build, make_trainer, tmp_path):
    whole, resumed = (make_trainer(*build(), sampled_softmax=40, save_strategy="steps", save_steps=2) for _ in range(2))
    whole.train()
    resumed.train(resume_from_checkpoint=str(tmp_path / "run/checkpoint-2"))
    assert_same_weights(resumed.model, whole.model)


def test_evaluation_and_the_last_tenth_of_a_run_are_exact(build, make_trainer):
    def figures(size):
        settings = {"max_steps": 10, "learning_rate": 0.0, "sample_posterior": False, "sampled_softmax": size}
        trainer = make_trainer(*build(dropout=0.0), **settings)
        trainer.train()
        return [entry["nll"] for entry in trainer.state.log_history[:10]] + [trainer.evaluate(SENTENCES)["eval_loss"]]

    sampled, exact = figures(40), figures(0)
    assert [a == b for a, b in zip(sampled, exact, strict=True)] == [False] * 9 + [True] * 2
    assert sampled == pytest.approx(exact, rel=0.1)
