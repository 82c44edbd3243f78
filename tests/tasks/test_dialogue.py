import json
import runpy
import shutil
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import ENCODERS, assert_same_weights
from transformers import AutoModelForCausalLM, TopPLogitsWarper

from optimus_hf import LatentSpace
from optimus_hf.data.grammar import PLACES, all_factors
from optimus_hf.tasks import Responder
from optimus_hf.tasks.dialogue.contexts import context_batch, prompts
from optimus_hf.tasks.dialogue.decoders import with_decoder
from optimus_hf.tasks.dialogue.fusion import matching_loss, space_fusion, style_fusion
from optimus_hf.tasks.dialogue.modeling import OptimusForDialogue
from optimus_hf.tasks.dialogue.ranking import best_first, traits
from optimus_hf.tasks.dialogue.sampling import Candidate, Replies, draw_from_nucleus, own_turn
from optimus_hf.tasks.dialogue.style import gauge
from optimus_hf.tasks.dialogue.training import DialogueCollator

EXAMPLE = Path(__file__).parents[2] / "examples" / "tasks" / "run_dialogue.py"
QUICK = {"max_steps": 2, "per_device_train_batch_size": 4, "disable_tqdm": True, "use_cpu": True, "bf16": False}
CONTEXTS = ["A dog sleeps.", ["A girl sings.", "Two dogs will dance by the river."], "A pilot eats.", "Two women wait."]
RESPONSES = ["A girl sings.", "A dog ate in the garden.", "Two pilots rest.", "A baker walks."]
STYLED = ["A dog will sing.", "Two girls will eat.", "A farmer will rest on the beach."]
ANSWERS = dict(zip(PLACES, PLACES[1:] + PLACES[:1], strict=True))  # a reply names the place after the context's


def line(*positions):
    """Points whose root-mean-square distances are the differences of `positions`."""
    return torch.tensor(positions)[:, None].expand(-1, 5)


def test_space_fusion_by_hand():
    pull, nearest = (0.1 + 0.3 + 0.4) / 3, (0.2 + 0.2 + 0.5) / 3  # the responses are further apart
    assert space_fusion(line(0.0, 0.2, 0.7), line(0.1, 0.5, 1.1)).item() == pytest.approx(pull - 2 * nearest)
    assert space_fusion(line(0.0), line(0.3)).item() == pytest.approx(0.3)


def test_style_fusion_by_hand():
    def harmonic(a, b):
        return 2 / (1 / a + 1 / b)

    to_style = (harmonic(1, 2) + harmonic(0.5, 1.5)) / 2
    loss = style_fusion(line(0.0, 0.5), line(0.1, 0.4), line(1.0, 2.0))
    assert loss.item() == pytest.approx((0.1 + to_style) / 2 - 0.3)
    spread = (harmonic(0.1, 0.4) + harmonic(0.1, 0.3) + harmonic(0.4, 0.3)) / 3
    close = line(0.0, 0.1, 0.4)
    assert style_fusion(close, close, close).item() == pytest.approx(-spread, abs=1e-5)


@pytest.mark.parametrize("fusion", [space_fusion, lambda a, b: style_fusion(a, b, b)])
def test_fusion_survives_equal_latents_and_gains_nothing_from_huge_ones(fusion):
    equal = torch.zeros(3, 5, requires_grad=True)
    fusion(equal, equal).backward()
    assert equal.grad.isfinite().all()
    assert fusion(*[line(0.0, 100.0)] * 2).item() == pytest.approx(fusion(*[line(0.0, 10.0)] * 2).item(), abs=1e-4)


def test_matching_by_hand():
    contexts, responses = torch.tensor([[2.0, 0], [0, 1]]), torch.tensor([[3.0, 4], [8, 6]])
    assert matching_loss(contexts, responses).item() == pytest.approx(np.log1p(np.exp(15 * (0.8 - 0.6))), rel=1e-5)


@pytest.mark.parametrize(("named", "text"), [(False, "{}{}{}"), (True, "A:{}B:{}A:{}B:")])
def test_a_prompt_holds_the_last_turns_that_fit(space, named, text):
    def prompt(turns, tokens):
        return prompts(space.processor, [turns], tokens, named)[0]

    turns = ["A dog sleeps.", "Two girls sing.", "A pilot eats."]
    whole = prompt(turns, 100)
    assert space.processor.tokenizer.decode(whole[1:]) == text.format(*(f" {turn}\n" for turn in turns))
    assert prompt(turns, len(whole)) == whole
    assert prompt(turns, len(whole) - 1) == prompt(turns[1:], 100)
    assert prompt(turns, 3) == [whole[0], *whole[-2:]]
    assert prompt(turns, 1) == whole[:1]


def test_a_reply_stops_before_the_next_speakers_line():
    assert own_turn("Do you know?\nA: No.\nB: Well.") == own_turn("Do you know? \n\nB:") == "Do you know?"
    assert own_turn("A: No.") == ""
    assert own_turn("Plan A: wait.\nOr go.") == "Plan A: wait.\nOr go."


def test_a_turn_that_is_cut_keeps_its_speaker(space):
    (cut,) = prompts(space.processor, [["A dog sleeps. " * 9 + "Two girls sing."]], 12, True)
    text = space.processor.tokenizer.decode(cut[1:])
    assert len(cut) == 12 and text.startswith("A:") and text.endswith(" girls sing.\nB:")


@pytest.mark.parametrize("top_p", [0.0, 0.45, 0.9, 1.0])
def test_the_sampler_draws_as_transformers_top_p(top_p):
    logits = torch.tensor([[0.04, 0.3, 0.0, 0.4, 0.11, 0.15]]).log()
    expected = TopPLogitsWarper(top_p)(None, logits).softmax(1)[0]
    generators = [torch.Generator().manual_seed(0)] * 20_000
    shares = draw_from_nucleus(logits.softmax(1).expand(20_000, -1), top_p, generators).bincount(minlength=6) / 20_000
    torch.testing.assert_close(shares, expected, atol=0.012, rtol=0)
    assert (shares == 0).tolist() == (expected == 0).tolist()


def test_a_context_keeps_its_last_tokens_and_their_speakers(space):
    batch = context_batch(space.processor, [["A dog sleeps", "Two girls", "A pilot"], ["dog [SEP]"]], 9)
    words = space.processor.encoder_tokenizer.convert_ids_to_tokens(batch["context_input_ids"][0])
    assert " ".join(words) == "[CLS] sleeps [SEP] two girls [SEP] a pilot [SEP]"
    assert batch["context_ages"][0].tolist() == [0, 2, 2, 1, 1, 1, 0, 0, 0]
    assert (batch["context_input_ids"][1] == space.processor.encoder_tokenizer.sep_token_id).sum() == 1


@pytest.mark.parametrize("encoder", ENCODERS)
def test_contexts_have_top_layers_of_their_own_that_ignore_padding(build, encoder):
    vae, processor = build(encoder)
    model = OptimusForDialogue.from_vae(vae)

    def place(*contexts):
        return model.encode_context(**context_batch(processor, contexts, 30)).mean[0]

    sentence, short = processor("A dog sleeps.", return_tensors="pt"), ["A dog sleeps."]
    before = model.encode(**sentence).mean[0]
    torch.testing.assert_close(place(short), before)
    with torch.no_grad():
        for weight in model.context_layers.parameters():
            weight.add_(0.1 * torch.randn_like(weight))
    torch.testing.assert_close(model.encode(**sentence).mean[0], before)
    assert not torch.allclose(place(short), before, atol=1e-3)
    assert not torch.allclose(place(["Two girls sing.", *short]), place(short), atol=1e-4)
    torch.testing.assert_close(place(short, CONTEXTS[1]), place(short), atol=1e-5, rtol=0)


@pytest.mark.parametrize("styled", [[], STYLED[:1]], ids=["plain", "styled"])
def test_the_expected_loss_is_the_mean_of_all_its_terms(space, styled, monkeypatch):
    """The terms are computed one by one here, each on many draws."""
    model, processor, draws = OptimusForDialogue.from_vae(space.model), space.processor, 800
    model.config.fusion_weight = 0.0
    context, response = [CONTEXTS[0]], RESPONSES[1]
    monkeypatch.setattr("optimus_hf.tasks.dialogue.modeling._MATCHING_WEIGHT", 0.0)
    batch = DialogueCollator(model, processor, styled)([{"context": context, "text": response}])
    torch.manual_seed(0)
    with torch.no_grad():
        losses = [model(**{name: ids.expand(draws // 10, -1) for name, ids in batch.items()}).loss for _ in range(10)]
    space = LatentSpace(space.model, processor, draws)
    read, written, style = (space.posterior([text] * draws).sample() for text in (CONTEXTS[0], response, STYLED[0]))
    share, noise = torch.rand(draws), 0.1 * torch.randn_like(read)

    def nats(z, name="prompted_" if styled else ""):
        ids, labels = (batch[key].expand(draws, -1) for key in (f"{name or 'input_'}ids", f"{name}labels"))
        return space.model(ids, labels=labels, latents=z).nll.detach()

    terms = [nats(z) for z in (written, read.lerp(written, share[:, None]) + noise)]
    if styled:
        z = style.lerp(written, share[:, None]) + noise
        terms.append(share * nats(z) + (1 - share) * nats(z, "style_prompted_"))
    expected = (nats(read, "prompted_").mean() + torch.stack(terms).mean()) / 2
    assert torch.stack(losses).mean().item() == pytest.approx(expected.item(), rel=0.05)


@pytest.fixture(scope="module")
def example(trained, tmp_path_factory):
    """What the example saved, having learned replies in the past tense and a style in the future tense."""
    folder = tmp_path_factory.mktemp("dialogue")
    present, past, future = (
        [factors for factors in all_factors() if factors.tense == tense] for tense in ("present", "past", "future")
    )
    rows = ["context,response"]
    for number, asked in enumerate(present):
        reply = past[number * 37 % len(past)]
        earlier = f"{present[number * 11 % len(present)].text}|||" * (number % 3 == 0)
        rows.append(f"{earlier}{asked.text},{reply.text.replace(reply.place, ANSWERS[asked.place])}")
    (folder / "pairs.csv").write_text("\n".join(rows))
    (folder / "style.txt").write_text("\n".join(factors.text for factors in future))
    files = folder / "pairs.csv", "--style-file", folder / "style.txt", "--output-dir", folder / "model"
    run_example(*files, "--model", trained, "--epochs", 4, "--learning-rate", 5e-3)
    return folder / "model"


def run_example(*argv):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [str(word) for word in (EXAMPLE, *argv)])
        runpy.run_path(str(EXAMPLE), run_name="__main__")


@pytest.fixture(scope="module")
def responder(example):
    return Responder.from_pretrained(example, device="cpu", batch_size=24)


def test_the_example_learns_to_reply_and_to_turn_up_the_style(responder):
    contexts = [["Two dogs eat by the river.", f"A pilot sings {place}."] for place in PLACES]
    fitting, future = [], []
    for style in (0, 0.5, 1):
        replies = responder.respond_all(contexts, 8, style=style, seed=0)
        pairs = [(place, reply) for place, some in zip(PLACES, replies, strict=True) for reply in some]
        fitting.append(sum(ANSWERS[place] in reply for place, reply in pairs) / len(pairs))
        future.append(sum(" will " in reply for _, reply in pairs) / len(pairs))
    assert fitting[0] > 0.7 and fitting[2] > 0.5  # chance is 1 in 8
    assert future[0] < 0.2 and future == sorted(future) and future[2] > 0.6


def test_the_example_overwrites_nothing(example, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_example(example.parent / "pairs.csv", "--output-dir", example)
    assert "not an empty folder" in capsys.readouterr().err


def test_replies_differ_and_repeat_with_a_seed(responder):
    replies = responder.respond(CONTEXTS[0], 30, seed=1)
    assert len(set(replies)) == 30
    assert replies == responder.respond([CONTEXTS[0]], 30, seed=1) != responder.respond(CONTEXTS[0], 30, seed=2)
    assert len(responder.respond(["A dog sleeps. " * 5000] * 20)) == 1
    assert responder.respond_all([]) == []
    assert len(responder.respond(CONTEXTS[0], max_new_tokens=2, seed=0)[0].split()) == 2


def test_room_for_a_long_reply_leaves_the_context_whole(responder):
    longest = responder.model.max_decoder_tokens
    assert (
        responder.respond(CONTEXTS[1], 2, top_p=0, max_new_tokens=longest)
        == responder.respond(CONTEXTS[1], top_p=0) * 2
    )


def test_the_replies_kept_are_the_best_different_candidates(responder, monkeypatch):
    good, unlikely = Candidate(RESPONSES[0], 1.0, False), Candidate(RESPONSES[1], 50.0, False)
    written = [Candidate(text, 0.0, False) for text in ("", "dog " * 600)] + [Candidate(RESPONSES[2], 0.0, True)]
    written += [unlikely, good, good]
    monkeypatch.setattr(Replies, "draw", lambda *args: written[: len(args[-1])])
    assert responder.respond(CONTEXTS[2], 2, candidates=3) == [good.text, unlikely.text]
    assert responder.respond(CONTEXTS[2], candidates=1) == [""]


def test_a_candidates_traits_by_hand(responder):
    space, texts = LatentSpace(responder.model, responder.processor), ["A dog sleeps.", "Two GIRLS, two girls."]
    a, b = torch.nn.functional.normalize(space.encode(texts))
    found = traits(space, [Candidate(text, 2.0, False) for text in texts], ["A dog.", "Girls see a pilot!"], 7 * a)
    cosine = (a @ b).item()
    expected = {"surprisal": [2, 2], "affinity": [15, 15 * cosine], "agreement": [cosine] * 2}
    expected |= {"length": np.log([5, 6]), "echo": [1 / 3, 2 / 4], "repeats": [1 / 2, 1 / 3]}
    torch.testing.assert_close(found, {name: torch.tensor(values).float() for name, values in expected.items()})


def test_an_echo_comes_last(responder):
    space, turn = LatentSpace(responder.model, responder.processor), "Two women will wait by the river."
    candidates = [Candidate(text, 1.0, False) for text in (turn, *RESPONSES)]
    for turns in ([turn], [turn, "Two pilots dance."]):
        assert best_first(space, candidates, turns, torch.zeros(space.latent_size))[-1].text == turn


def test_a_reply_is_drawn_as_it_is_scored_in_training(responder):
    """With padding, a shared reading of each prompt and rows that end early, against one plain pass for each reply."""
    model, processor, contexts, rows = responder.model, responder.processor, [CONTEXTS[:1], CONTEXTS[1]], [1, 0, 1, 0]
    with torch.no_grad():
        latents = responder._placed(contexts)
        drawn = Replies(model, processor, prompts(processor, contexts, 30, True), latents, 0.9, 20).draw(rows, range(4))
    pairs = [{"context": contexts[row], "text": each.text} for row, each in zip(rows, drawn, strict=True)]
    batch = DialogueCollator(model, processor, [])(pairs)
    nll = model(batch["prompted_ids"], labels=batch["prompted_labels"], latents=latents[rows]).nll
    expected = nll / (batch["prompted_labels"] != -100).sum(1)
    assert [each.surprisal for each in drawn] == pytest.approx(expected.tolist(), abs=2e-3)  # no reply can be empty
    assert not any(each.is_cut for each in drawn)


def test_a_moved_folder_gives_the_same_replies(responder, tmp_path):
    responder.save_pretrained(tmp_path / "first")
    moved = Responder.from_pretrained(shutil.move(tmp_path / "first", tmp_path / "second"), batch_size=24, device="cpu")
    assert moved.respond(CONTEXTS[1], 4, style=1, seed=0) == responder.respond(CONTEXTS[1], 4, style=1, seed=0)
    assert {path.suffix for path in (tmp_path / "second").rglob("*.*")} == {".json", ".py", ".safetensors"}
    assert len(Responder.from_pretrained(tmp_path / "second", dtype="bfloat16").respond(CONTEXTS[1], style=1)) == 1


def test_other_folders_are_refused(example, trained, tmp_path):
    with pytest.raises(ValueError, match=r"not a dialogue model.*Responder\.fit"):
        Responder.from_pretrained(trained)
    config = shutil.copytree(example, tmp_path / "newer") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dialogue_format": 4}))
    with pytest.raises(ValueError, match=r"format 4.*Upgrade"):
        Responder.from_pretrained(config.parent)


@pytest.mark.parametrize(
    "design",
    [
        {"encoder": "xlnet", "decoder": "llama"},
        {"bn_gamma": 0.5},
        {"contrastive": "ceae"},
        {"decoder": "lfm2", "injection": "embedding"},
    ],
    ids=str,
)
def test_fit_trains_a_copy_of_any_optimus_model(build, design, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    space = LatentSpace(*build(**design))
    before, settings = deepcopy(space.model), space.model.config.to_dict()
    fitted = Responder.fit(CONTEXTS, RESPONSES, model=space, **QUICK)
    assert_same_weights(space.model, before)
    assert space.model.config.to_dict() == settings and not list(tmp_path.iterdir())
    changed = [name for name, old in before.state_dict().items() if not old.equal(fitted.model.state_dict()[name])]
    assert {name.split(".")[0] for name in changed} >= {"encoder", "decoder", "posterior_head"}
    assert not [name for name in changed if name.startswith("encoder") and "embedding" in name]
    assert len(fitted.respond(CONTEXTS[1], 2, max_new_tokens=3)) == 2
    with pytest.raises(ValueError, match="no style"):
        fitted.respond("A dog sleeps.", style=1)


def test_saving_never_replaces_a_model_of_another_kind(responder, space, tmp_path):
    for _ in range(2):
        space.save_pretrained(tmp_path / "vae")
        responder.save_pretrained(tmp_path / "dialogue")
    for model, folder in ((responder, "vae"), (space, "dialogue")):
        with pytest.raises(ValueError, match="another kind of model"):
            model.save_pretrained(tmp_path / folder)
    assert_same_weights(LatentSpace.from_pretrained(tmp_path / "vae", device="cpu").model, space.model)
    assert_same_weights(Responder.from_pretrained(tmp_path / "dialogue", device="cpu").model, responder.model)

    (tmp_path / "vae/config.json").write_text("{")
    with pytest.raises(ValueError, match="a damaged one"):
        responder.save_pretrained(tmp_path / "vae")
    space.save_pretrained(tmp_path / "vae")
    assert_same_weights(LatentSpace.from_pretrained(tmp_path / "vae", device="cpu").model, space.model)


def test_further_training_keeps_the_context_length_and_warns_of_a_lost_style(space, caplog):
    styled = Responder.fit(CONTEXTS, RESPONSES, style_sentences=STYLED, model=space, context_tokens=20, **QUICK)
    assert "no style" not in caplog.text
    assert Responder.fit(CONTEXTS, RESPONSES, model=styled, **QUICK).model.config.context_tokens == 20
    assert "no style" in caplog.text


def test_contexts_may_be_an_array_but_not_a_table(responder):
    expected = responder.respond_all(RESPONSES, seed=0)
    assert responder.respond_all(np.array(RESPONSES), seed=0) == expected
    assert responder.respond_all(pd.Series(RESPONSES), seed=0) == expected
    with pytest.raises(ValueError, match="got DataFrame"):
        responder.respond_all(pd.DataFrame({"context": RESPONSES}))


def test_a_dialogue_model_trains_further_and_a_run_resumes_exactly(responder, example, tmp_path):
    before = deepcopy(responder.model)
    settings = QUICK | {"style_sentences": STYLED, "max_steps": 3, "per_device_train_batch_size": 3}
    settings |= {"output_dir": str(tmp_path), "save_strategy": "steps", "save_steps": 1}
    whole = Responder.fit(CONTEXTS, RESPONSES, model=responder, **settings)
    assert_same_weights(responder.model, before)
    checkpoint = str(tmp_path / "checkpoint-1")
    resumed = Responder.fit(CONTEXTS, RESPONSES, model=example, resume_from_checkpoint=checkpoint, **settings)
    assert_same_weights(whole.model, resumed.model, atol=1e-6)


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_of_an_earlier_format_resumes_with_the_default_vaes_decoder(shipped, version, tmp_path):
    settings = QUICK | {"output_dir": str(tmp_path), "save_strategy": "steps", "save_steps": 2}
    Responder.fit(CONTEXTS, RESPONSES, model="general-english", **settings)
    path = tmp_path / "checkpoint-2/config.json"
    config = json.loads(path.read_text()) | {"dialogue_format": version}
    for added in ["latent_scale", "names_speakers", "reads_context"][: 4 - version]:
        del config[added]
    path.write_text(json.dumps(config))
    resumed = Responder.fit(CONTEXTS, RESPONSES, resume_from_checkpoint=True, **settings).model
    assert (resumed.config.dialogue_format, resumed.config.decoder.model_type) == (version, "gpt2")
    assert (resumed.prompt_room(5) > 1) == (version == 2) and not resumed.config.names_speakers


def test_a_new_decoder_starts_as_it_was_pretrained_in_the_same_space(responder, backbone):
    old, before = responder.model, responder._placed([CONTEXTS[1]])
    new = Responder(*with_decoder(deepcopy(old), responder.processor, backbone("llama")))
    torch.testing.assert_close(new._placed([CONTEXTS[1]]), before)
    ids = new.processor(RESPONSES[0], return_tensors="pt")["input_ids"]
    pretrained = AutoModelForCausalLM.from_pretrained(backbone("llama"))
    torch.testing.assert_close(new.model(ids, latents=before).logits, pretrained(ids).logits)


def test_a_gauge_by_hand():
    """The second moments are 4 and 0, and the ridge is a tenth of their mean."""
    found = gauge(torch.tensor([[2.0, 0], [-2, 0]]), torch.tensor([1.0, 1]))
    torch.testing.assert_close(found, torch.tensor([0.2, 4.2]) / 4.4)


def test_a_new_decoder_follows_a_style_after_a_short_run(space, tmp_path):
    vae = space.model
    AutoModelForCausalLM.from_config(deepcopy(vae.config.decoder), attn_implementation="sdpa").save_pretrained(
        tmp_path, state_dict=deepcopy(vae.decoder).state_dict()
    )
    space.processor.tokenizer.save_pretrained(tmp_path)
    fitted = Responder.fit(CONTEXTS, RESPONSES, style_sentences=STYLED, model=space, decoder=tmp_path, **QUICK)
    model = fitted.model
    ids, labels = DialogueCollator(model, fitted.processor, []).prompted([[CONTEXTS[0]]] * len(STYLED), STYLED)
    placed = fitted._placed([[CONTEXTS[0]]] * len(STYLED))
    plain, moved = (model(ids, labels=labels, latents=placed + s * model.style_direction).nll.mean() for s in (0, 1))
    assert moved < 0.8 * plain
    assert all(weight.requires_grad for weight in model.decoder.parameters())


def test_a_style_like_the_responses_leaves_the_decoder_alone(space, backbone, caplog):
    settings = QUICK | {"model": space, "decoder": backbone("llama"), "new_weights_learning_rate": 1e-6}
    fitted = Responder.fit(CONTEXTS, RESPONSES, style_sentences=RESPONSES[::-1], **settings)
    assert fitted.model.to_embedding.weight.abs().max() < 1e-4 and "differ too little" in caplog.text


def test_a_decoder_that_caps_its_logits_trains_with_the_defaults(space, backbone):
    fitted = Responder.fit(CONTEXTS, RESPONSES, model=space, decoder=backbone("gemma2"), **QUICK)
    assert fitted.model.config.training_run["settings"]["sampled_softmax"] == 0


def test_the_default_takes_a_new_decoder_and_resumes_with_it(shipped, backbone, tmp_path, caplog):
    settings = QUICK | {"output_dir": str(tmp_path / "run"), "save_strategy": "steps", "save_steps": 1}
    whole = Responder.fit(CONTEXTS, RESPONSES, **settings, warmup_steps=0)
    assert whole.model.config.backbone_source("decoder")["name"] == backbone("llama")
    assert whole.model.to_embedding.weight.any() and "collapse" not in caplog.text
    checkpoint = str(tmp_path / "run/checkpoint-1")
    resumed = Responder.fit(CONTEXTS, RESPONSES, resume_from_checkpoint=checkpoint, **settings, warmup_steps=0)
    assert_same_weights(whole.model, resumed.model, atol=1e-6)
    whole.save_pretrained(tmp_path / "saved")
    reopened = Responder.from_pretrained(tmp_path / "saved", device="cpu")
    assert reopened.respond(CONTEXTS[1], 2, seed=0) == whole.respond(CONTEXTS[1], 2, seed=0)
    changed = Responder.fit(CONTEXTS, RESPONSES, model=reopened, decoder=backbone("gpt2"), **QUICK)
    assert (changed.model.config.decoder.model_type, reopened.model.config.decoder.model_type) == ("gpt2", "llama")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"responses": RESPONSES[:3]}, "4 contexts and 3 responses"),
        ({"contexts": "A dog sleeps."}, "contexts must be a list"),
        ({"contexts": [*CONTEXTS[:3], []]}, "Context 4 has no turns"),
        ({"contexts": [*CONTEXTS[:3], None]}, "Context 4 must be a string"),
        ({"responses": [*RESPONSES[:3], " "]}, "In responses: Sentence 4 of 4 is empty"),
        ({"style_sentences": "holmes.txt"}, "load_sentences"),
        ({"style_sentences": []}, "style_sentences needs at least two"),
        ({"style_sentences": ["A dog", "dog " * 99]}, "In style_sentences: .* too long"),
        ({"model": "english-verbs"}, "must be an Optimus VAE.*Seq2SeqCVAE"),
        ({"decoder": 3}, "decoder must be"),
        ({"epochs": 3}, "Unknown argument 'epochs'"),
        ({"beta_max": 0.5}, "beta_max has no effect"),
        ({"save_strategy": "steps"}, "Pass output_dir"),
    ],
)
def test_fit_names_bad_input(space, change, message):
    with pytest.raises(ValueError, match=message):
        Responder.fit(**{"contexts": CONTEXTS, "responses": RESPONSES, "model": space, **QUICK, **change})


@pytest.mark.parametrize(
    "change", [{"context": ""}, {"n": 0}, {"style": -1}, {"top_p": 2}, {"candidates": 0}, {"seed": -1}], ids=str
)
def test_respond_names_bad_input(responder, change):
    with pytest.raises(ValueError, match=f"{next(iter(change))} must be"):
        responder.respond(**{"context": "A dog sleeps.", **change})
