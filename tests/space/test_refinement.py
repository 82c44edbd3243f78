import copy

import pytest
import torch
import torch.nn.functional as F
from tiny import CORPUS

from optimus_hf import LatentSpace
from optimus_hf.cpu.linear import FrozenLinears

KNOWN = CORPUS[0]
NEW = ["A girl sang in the beach.", "Two dogs sleep by the garden."]  # outside the grammar that the model learned
HOPELESS = "river the by Two Two girl."


def passes(model):
    """A list that gains the number of rows of each forward pass that keeps gradients."""
    rows = []

    def count(module, args, kwargs):
        if torch.is_grad_enabled():
            rows.append(len(kwargs["input_ids"]))

    model.register_forward_pre_hook(count, with_kwargs=True)
    return rows


@pytest.fixture
def own(space):
    return LatentSpace(copy.deepcopy(space.model), space.processor)


def test_refined_vectors_decode_exactly(space, caplog, capsys):
    texts = [NEW[0], KNOWN, NEW[1], NEW[0]]
    assert [ours == theirs for ours, theirs in zip(space.reconstruct(texts), texts, strict=True)] == [0, 1, 0, 0]
    refined = space.encode(texts, refine=True)
    assert space.decode(refined.half().numpy()) == space.reconstruct(texts, refine=True) == texts
    assert torch.equal(refined[1], space.encode(texts)[1]) and not refined.requires_grad
    assert space.encode(NEW[0], refine=True).shape == (32,) and space.encode([], refine=True).shape == (0, 32)
    out, error = capsys.readouterr()
    assert not caplog.text and not out and "Refining" in error


def test_only_sentences_that_change_are_paid_for(own, capsys):
    rows = passes(own.model)
    own.encode(CORPUS[:3], refine=True)
    assert rows == [] and not capsys.readouterr().err
    own.encode([KNOWN, NEW[0], NEW[0]], refine=1000)
    assert set(rows) == {1} and len(rows) < 100


def test_the_budget_holds_and_a_failure_is_reported(own, caplog):
    rows = passes(own.model)
    assert own.reconstruct([KNOWN, HOPELESS], refine=2)[1] != HOPELESS
    assert len(rows) == 3  # the last only checks the second step
    assert "1 of 2 sentences still come back changed" in caplog.text and HOPELESS in caplog.text


def test_the_model_is_left_as_it_was(own):
    model = own.model.train()
    model.encoder.requires_grad_(False)
    next(model.decoder.parameters()).grad = torch.ones_like(next(model.decoder.parameters()))

    def state():
        return [(w.tolist(), w.requires_grad, None if w.grad is None else w.grad.tolist()) for w in model.parameters()]

    before = state()
    assert own.reconstruct(NEW, refine=True) == NEW
    assert state() == before and model.training


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_it_works_in_any_mode_and_dtype(trained, space, mode, dtype):
    with mode():
        loaded_inside = LatentSpace.from_pretrained(trained, device="cpu", dtype=dtype)
        assert loaded_inside.reconstruct(NEW, refine=True) == space.reconstruct(NEW, refine=True) == NEW
        assert not torch.is_grad_enabled()


def test_edits_start_from_refined_latents(space):
    text, plain = NEW[0], space.reconstruct(NEW[0])[0]
    for call in (
        lambda **options: space.edit(text, torch.ones(32), 0, **options)[0],
        lambda **options: space.analogy(KNOWN, KNOWN, text, **options),
        lambda **options: space.vary(text, 1, strength=0, **options)[0],
    ):
        assert (call(), call(refine=False)) == (text, plain)
    for method in ("linear", "spherical"):
        assert space.interpolate(text, KNOWN, 2, method)[0] == plain
        assert space.interpolate(text, KNOWN, 2, method, refine=True)[0] == text


@pytest.mark.parametrize(
    ("architecture", "text", "condition"), [("lstm", "A girl sang", None), ("cvae", "talk", "past")]
)
def test_recurrent_models_are_refined_too(build_any, architecture, text, condition):
    space = LatentSpace(*build_any(architecture)[:2], quiet=True)
    plain, refined = (space.encode(text, refine=refine, condition=condition) for refine in (False, 10))
    assert space.score(text, refined, condition=condition) > space.score(text, plain, condition=condition)


@pytest.mark.parametrize(
    "options",
    [{"refine": "yes"}, {"refine": -1}, {"num_beams": 0}, {"temprature": 1}, {"seed": -1}, {"max_new_tokens": 10**6}],
    ids=str,
)
def test_a_bad_argument_is_refused_before_refining(own, options):
    rows = passes(own.model)
    for call in (
        lambda: own.edit(NEW, torch.zeros(32), **options),
        lambda: own.analogy(*NEW, KNOWN, **options),
        lambda: own.vary(NEW[0], **options),
        lambda: own.interpolate(*NEW, **options),
        lambda: own.reconstruct(NEW, **{"refine": True} | options),
    ):
        with pytest.raises(ValueError, match=next(iter(options))):
            call()
    assert rows == []


@pytest.mark.parametrize(("outputs", "used"), [(256, 256), (2**14, 5), (2**14, 2**14)])
def test_frozen_linears_give_the_usual_gradient(outputs, used):
    torch.manual_seed(0)
    inputs, weight, bias = (torch.randn(*shape, requires_grad=True) for shape in [(3, 256), (outputs, 256), [outputs]])

    def gradient():
        both = F.linear(inputs[None], weight, bias)[0] + torch.addmm(bias, inputs, weight.T)
        return torch.autograd.grad(both[:, -used:].square().mean(), inputs)[0]

    with FrozenLinears():
        frozen = gradient()
    torch.testing.assert_close(frozen, gradient(), atol=1e-3, rtol=1e-4)
