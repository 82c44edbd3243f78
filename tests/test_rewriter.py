"""A model with a rewriter, saved directions and an embedder, made by the included model's recipe from tiny parts."""

import json
import sys
from dataclasses import replace
from importlib import import_module

import pytest
import torch
from pages import ROOT
from tiny import CORPUS
from transformers import AutoModel

from optimus_hf import LatentSpace, OptimusConfig, OptimusForVAE
from optimus_hf.data.grammar import TENSES, all_factors
from optimus_hf.latent.regularizers import Blur, blurred
from optimus_hf.models.optimus.cues import Cues
from optimus_hf.models.optimus.neighbours import Neighbours
from optimus_hf.models.optimus.rewriter import Change, changed
from optimus_hf.models.optimus.typography import Typography, typography_of
from optimus_hf.space.rewording import _fitted, _is_sound, _swapped
from optimus_hf.tasks import LabelConditional, SentenceClassifier
from optimus_hf.tasks.dialogue.modeling import OptimusForDialogue

SAME = {" garden": " kitchen", " girl": " child", " river": " barn", " sings": " plays"}  # in this tiny language
PHRASEBOOK = json.dumps({word[1:]: {other[1:]: 0.9} for word, other in SAME.items()}).encode()
PRESENT, PAST = "A girl sings in the garden.", "A girl sang in the garden."


@pytest.fixture(scope="module")
def recipe():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "examples/general_english")
        yield import_module("train_rewriter"), import_module("cues")
    for name in ("train_rewriter", "cues", "corpora"):
        del sys.modules[name]


def row_of(factors):
    reworded = factors.text
    for word, other in SAME.items():
        reworded = reworded.replace(f"{word} ", f"{other} ").replace(f"{word}.", f"{other}.")
    forms = {tense: replace(factors, tense=tense).text for tense in TENSES}
    forms |= {number: replace(factors, number=number).text for number in ("singular", "plural")}
    return {"text": factors.text, "rewording": reworded, **forms}


@pytest.fixture(scope="module")
def folder(recipe, space, backbone, tmp_path_factory):
    training, cues = recipe
    sides = ("present", "past"), ("present", "future"), ("past", "future"), ("singular", "plural")
    torch.manual_seed(0)
    added = {"rewrites": training.KINDS, "rewrite_cues": 2 * len(sides), "directions": ["past", "present", "plural"]}
    added |= {"latent_size": 214, "wording_tokens": 24, "embedder_vocabulary": space.model.config.encoder.vocab_size}
    model = OptimusForVAE(OptimusConfig(**space.model.config.to_dict() | added | {"phrasebook_bytes": len(PHRASEBOOK)}))
    model.rewriter.phrasebook = torch.tensor([*PHRASEBOOK], dtype=torch.uint8)
    model.load_state_dict(space.model.state_dict(), strict=False)
    model.embedder.load_state_dict(AutoModel.from_pretrained(backbone("bert")).state_dict(), strict=False)
    model.get_input_embeddings().weight.data.normal_()  # those that it learned hardly tell one verb from another
    for layer in model.rewriter.children():
        getattr(layer, "reset_parameters", int)()
    rows = list(map(row_of, all_factors()[::7]))
    tokenizer = space.processor.tokenizer
    batches = training.Batches(training.examples(rows, tokenizer), len(tokenizer), epochs=36)
    objective = training.Objective(model.rewriter.requires_grad_(True), Neighbours(model.get_input_embeddings().weight))
    optimizer = torch.optim.Adam(objective.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for index in torch.randperm(len(batches)).tolist():
        optimizer.zero_grad()
        objective(**batches[index])["loss"].backward()
        optimizer.step()
        schedule.step()
    own = LatentSpace(model.eval(), space.processor)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cues, "SIDES", sides)
        moves = cues.moves(own, rows)
    model.cues.load_state_dict(cues.cue_weights(moves, training.KINDS))
    model.directions = torch.stack([cues.directions(moves)[name] for name in added["directions"]])
    own.save_pretrained(folder := tmp_path_factory.mktemp("rewriting"), delta=True)
    return folder


@pytest.fixture(scope="module")
def own(folder):
    return LatentSpace.from_pretrained(folder, device="cpu")


def test_an_edit_by_name_by_examples_and_by_arithmetic(own):
    assert own.directions == ["past", "present", "plural"]
    assert own.edit([PRESENT, "Two dogs will eat by the river."], "past") == [PAST, "Two dogs ate by the river."]
    pairs = [(row["present"], row["past"]) for row in map(row_of, all_factors()[::331])]
    direction = own.direction(*zip(*pairs, strict=True))
    assert own.edit(PRESENT, direction) == own.decode(own.encode(PRESENT) + direction) == [PAST]
    assert own.edit(PRESENT, direction, num_beams=2) == own.edit(PRESENT, direction, temperature=1.0) == [PAST]
    assert own.score([PAST, PRESENT], own.encode(PRESENT) + direction).exp().round().tolist() == [1, 0]
    assert own.edit(PAST, "past", -1) == [PRESENT] and own.edit(PAST, "present", 0) == [PAST]


def test_an_edit_leaves_characters_of_several_bytes_whole(own, monkeypatch):
    rewriter, tokenizer = own.model.rewriter, own.processor.tokenizer
    monkeypatch.setattr(rewriter, "typography", Typography(**typography_of(tokenizer)))
    tokens, dog = tokenizer(" A 你好😀")["input_ids"], tuple(tokenizer(" dog")["input_ids"])
    for start in range(len(tokens) + 1):
        for stop in range(start, len(tokens) + 1):
            change = Change(start, stop, dog)
            monkeypatch.setattr(rewriter, "_changes", lambda *_, change=change: [[change]])
            (written,) = rewriter.rewrite([tokens], [0], [0.0], None)
            assert "你好😀" in tokenizer.decode(written) and (stop or written == [*dog, *tokens])


def test_a_curly_apostrophe_is_read_as_a_straight_one_and_written_back():
    typography = Typography(fixed=[8, 9], curly=[[1, 8, 9, 5], [2, 8, 9, 6]])
    source = [3, 8, 9, 5, 4, 8, 9, 7]
    assert typography.straightened(source) == [3, 1, 4, 8, 9, 7]
    assert typography.curled_like(typography.straightened(source), source) == source
    assert typography.curled_like([3, 2], source) == [3, 8, 9, 6] and typography.curled_like([3, 2], [3, 1]) == [3, 2]


def test_two_edits_add_up(own):
    both = own._saved_direction("past") + own._saved_direction("plural")
    assert own.edit(PRESENT, both) == ["Two girls sang in the garden."]


def test_an_unknown_name_is_refused(own, space):
    with pytest.raises(ValueError, match=r"past.*present.*plural"):
        own.edit(PRESENT, "Past tense")
    with pytest.raises(ValueError, match="no saved directions"):
        space.edit(PRESENT, "past")


def test_a_paragraph_keeps_its_sentences_and_its_layout(own):
    paragraph = f"{PRESENT} {PAST}\n\n{PRESENT}" + f" {PAST}" * 9  # more than the model reads at once
    assert own.reconstruct([paragraph, PAST]) == [paragraph, PAST]
    assert own.edit([paragraph, PRESENT], "past") == [paragraph.replace("sings", "sang"), PAST]
    moves = torch.stack([own._saved_direction("past"), torch.zeros(214)])
    assert own.edit([f"{PRESENT} {PRESENT}", PRESENT], moves) == [f"{PAST} {PAST}", PRESENT]
    assert own.reconstruct(f"{PAST} {PRESENT}", temperature=1.0, num_return_sequences=2) == [f"{PAST} {PRESENT}"] * 2
    assert own.edit("A girl sings\nin the garden.", "past") == [PAST]


def test_variations_are_few_and_right_rather_than_padded(own, caplog, monkeypatch):
    monkeypatch.setattr("optimus_hf.space.variation._ALIKE", -1)
    monkeypatch.setattr("optimus_hf.space.rewording._FLUENCY", 0)  # its judge has random weights
    found = own.vary(PRESENT, 5, seed=0)
    pairs = "A child plays in the garden.", "A child sings in the kitchen.", "A girl plays in the kitchen."
    assert sorted(found[:3]) == list(pairs) and found[3:] == ["A child plays in the kitchen."]
    assert "Only 4 of the 5" in caplog.text
    fixed = "Two dogs ate at the market."
    assert own.vary([fixed, PRESENT], 2, seed=0) == [[], found[:2]]
    assert own.vary(f"{fixed}\n{PRESENT}", 2, seed=0) == [f"{fixed}\n{text}" for text in found[:2]]
    assert own.vary(PRESENT, 1, seed=0, strength=1) == ["A child plays in the kitchen."]
    monkeypatch.setattr("optimus_hf.space.variation._ALIKE", 1.01)
    assert own.vary(PRESENT, 5, seed=0) == []


def test_a_model_varies_without_its_backbone(own, monkeypatch):
    monkeypatch.setattr("optimus_hf.space.variation._ALIKE", -1)
    monkeypatch.setattr("optimus_hf.space.rewording._FLUENCY", 0)
    expected = own.vary(PRESENT, 3, seed=0)
    monkeypatch.setattr("optimus_hf.space.judge.Judge.of", lambda model: None)
    alone = LatentSpace(own.model, own.processor)
    assert own.model.to_memory is not None and alone.vary(PRESENT, 3, seed=0) == expected != []


def test_embed_is_the_pretrained_encoder_whatever_the_vae_learns(own, folder, backbone, make_trainer, tmp_path):
    batch = own.processor.encoder_tokenizer(PRESENT, return_tensors="pt")
    pooled = AutoModel.from_pretrained(backbone("bert"))(**batch).last_hidden_state[0].mean(0)
    torch.testing.assert_close(own.embed([PRESENT, CORPUS[-1] * 2])[0], pooled / pooled.norm())
    assert b"embedder" not in (folder / "delta.safetensors").read_bytes()

    tuned = LatentSpace.from_pretrained(folder, device="cpu")
    assert not any(
        each.requires_grad for part in ("embedder", "rewriter") for each in getattr(tuned.model, part).parameters()
    )
    make_trainer(tuned.model, tuned.processor, freeze_embeddings=True).train()
    tuned.save_pretrained(tmp_path / "tuned")
    tuned = LatentSpace.from_pretrained(tmp_path / "tuned", device="cpu")
    assert not torch.allclose(tuned.encode(PRESENT), own.encode(PRESENT), atol=1e-3)
    assert tuned.embed(PRESENT).equal(own.embed(PRESENT)) and tuned.edit(PRESENT, "past") == [PAST]


def test_sentence_transformers_get_the_embedder(own, folder, cli, tmp_path):
    library = pytest.importorskip("sentence_transformers")
    assert cli("export", tmp_path / "out", "--model", folder, "--sentence-transformers")[0] == 0
    exported = library.SentenceTransformer(str(tmp_path / "out"), device="cpu")
    torch.testing.assert_close(exported.encode(PAST, convert_to_tensor=True), own.embed(PAST))


def test_transfer_tries_a_saved_direction_first(own):
    rows = [factors for factors in all_factors()[::7] if factors.tense != "future"]
    labelled = LabelConditional.fit([row.text for row in rows], [row.tense for row in rows], own)
    assert labelled.transfer([f"{PRESENT} {PRESENT}"], "past") == [f"{PAST} {PAST}"]  # its editor is untrained


def test_transfer_gives_up_the_wording_only_if_no_edit_of_it_will_do(own, monkeypatch):
    rows = [factors for factors in all_factors()[::37] if factors.tense != "future"]
    labelled = LabelConditional.fit([row.text for row in rows], [row.tense for row in rows], own)

    def written(space, texts, latents, *_):
        return [
            PAST if text != PRESENT or not z[32:].any() else PRESENT for text, z in zip(texts, latents, strict=True)
        ]

    monkeypatch.setattr("optimus_hf.tasks.label_conditional.rewrite", written)
    monkeypatch.setattr(labelled, "_margins_of", lambda texts, _: 1e6 * torch.tensor([text == PAST for text in texts]))
    texts = [PRESENT, "A dog sings in the garden."]
    latents = own.encode(texts)
    starts, _ = labelled._search(texts, latents, torch.ones(2, 32), labelled._learned.number("past"))
    assert starts[0].equal(own._run.blank(latents[0])) and starts[1].equal(latents[1])


def test_a_dialogue_model_leaves_the_additions_out(own):
    model = OptimusForDialogue.from_vae(own.model)
    assert (model.rewriter, model.embedder, model.directions) == (None, None, None)


def test_reading_a_wording_gives_what_the_decoder_would_write(own):
    z = own.encode([PRESENT, "Zoë rests 😀", "dog dog dog", PAST])
    z[3, 32:] = 0
    for options in ({}, {"max_new_tokens": 3}):
        slow = own.model.generate(latents=z, repetition_penalty=1.0, **options)
        assert own.model.generate(latents=z, **options).equal(slow)
    calls, own.model.generation_config.latent_size = [], 214  # as an override in from_pretrained leaves it
    hook = own.model.decoder.base_model.register_forward_hook(lambda *_: calls.append(1))
    own.decode(z[:3])
    hook.remove()
    del own.model.generation_config.latent_size
    assert not calls


def test_a_move_is_the_sum_of_its_cues_or_none():
    cues = Cues(OptimusConfig(latent_size=24, wording_tokens=1, rewrites=["a", "b", "c"], rewrite_cues=3))
    cues.vectors, cues.kinds = torch.eye(6)[:3], torch.tensor([2, 1, 0])
    for move, expected in (
        ([1, 0, 0, 0.3, 0, 0], [(2, 0)]),
        ([1, 0.1, 1.2, 0, 0, 0], [(0, 0), (2, 0)]),
        ([0, 5, 0, 0, 0, 0], [(1, 3)]),
        ([3, 0.6, 0, 0, 0, 0], [(2, 1)]),
        ([0.2, 0, 0, 0, 0, 0], []),
        ([-1, 0, 0, 0, 0, 0], []),
        ([1, 0, 0, 1, 0, 0], []),
    ):
        assert cues.edits_in(torch.tensor(move, dtype=torch.float32)) == expected
        assert cues(torch.tensor([move], dtype=torch.float32)) == [expected]


def test_the_changes_between_two_sentences_lead_from_one_to_the_other(recipe):
    generator = torch.Generator().manual_seed(0)
    for _ in range(200):
        source, target = (
            [tuple(word) for word in torch.randint(3, (n, 2), generator=generator).tolist()] for n in (3, 2)
        )
        if (changes := recipe[0].changes_between(source, target)) is not None:
            assert changed([*sum(source, ())], changes) == [*sum(target, ())]
    assert changed([1, 2], [Change(0, 0, (7,)), Change(1, 2, ())]) == [7, 1]


def test_a_blurred_latent_is_the_best_guess_at_its_source():
    latents, noise = torch.randn(2, 200_000, generator=torch.Generator().manual_seed(0))
    guess = blurred(latents, 0.6, noise)
    assert float(guess.var()) == pytest.approx(0.36, abs=0.01)
    assert float((guess * (latents - guess)).mean()) == pytest.approx(0, abs=0.01)  # its error is orthogonal to it
    torch.manual_seed(0)
    given = torch.ones(5000, 2, requires_grad=True)
    read = Blur(None).perturb(None, given)
    read.sum().backward()
    assert given.grad.bool().equal(read == 1) and float(given.grad.mean()) == pytest.approx(1 - Blur.share, abs=0.02)


def test_the_judge_gives_in_one_pass_what_a_pass_for_each_would(own):
    judge, tokenizer = own._judge.of(own.model), own.processor.tokenizer

    def cost(text, start, stop):
        ids = torch.tensor([[judge.start, *tokenizer(f" {text}")["input_ids"]]])
        nats = torch.nn.functional.cross_entropy(judge.decoder(ids).logits[0, :-1], ids[0, 1:], reduction="none")
        return (nats - judge.rarity[ids[0, 1:]] / 2)[start:stop].sum().item()

    others = {"Two girl sings in the garden.": (0, 4, 4), "A girl will sing in the garden.": (2, 7, 6)}
    others |= {"A girl sings in the barn.": (5, 7, 7), "A girl in the garden.": (2, 5, 6)}
    expected = [
        cost(text, start, stop) - cost(PRESENT, start, own_stop) for text, (start, stop, own_stop) in others.items()
    ]
    assert judge.worsening(tokenizer, PRESENT, list(others)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("A big dog.", "big", "enormous", "An enormous dog."),
        ("It is an issue.", "issue", "problem", "It is a problem."),
        ("It is a handy tool.", "handy", "useful", "It is a useful tool."),
        ("How do I pay?", "How do I", "how can i", "How can I pay?"),
        ("how do i pay", "how do i", "how can i", "how can i pay"),
    ],
)
def test_a_swap_keeps_capitals_and_articles_right(text, old, new, expected):
    start = text.index(old)
    assert _swapped(text, [_fitted(text, start, start + len(old), new)]) == expected


@pytest.mark.parametrize(
    ("text", "old", "new", "is_sound"),
    [
        ("Book lodging accommodations now.", "lodging", "accommodation", False),
        ("Book lodging now.", "lodging", "accommodation", True),
        ("What do I have to do?", "I have to", "i've got to", False),
        ("Write to help@shop.com now.", "shop", "store", False),
        ("See www.example.org/big/table now.", "big", "large", False),
        ("Dear {big customer}, hello.", "big", "large", False),
        ("Write to help@x.com or the shop.", "shop", "store", True),
        ("Now I have to go.", "I have to", "i've got to", True),
    ],
)
def test_a_swap_must_suit_the_words_beside_it(text, old, new, is_sound):
    start = text.index(old)
    assert _is_sound(text, _fitted(text, start, start + len(old), new)) == is_sound


@pytest.mark.parametrize("added", [0, 3])
def test_a_classifier_starts_from_the_embedder_unless_told_otherwise(folder, tmp_path, added):
    own, texts = LatentSpace.from_pretrained(folder, device="cpu"), ["A dog sleeps.", "Two girls will sing."]
    own.model.encoder.resize_token_embeddings(own.model.config.embedder_vocabulary + added)
    own.save_pretrained(tmp_path)
    default, trained = (
        SentenceClassifier.from_pretrained(tmp_path, device="cpu", **choice)
        for choice in ({}, {"original_encoder": False})
    )
    torch.testing.assert_close(torch.nn.functional.normalize(default.features(texts)), own.embed(texts))
    torch.testing.assert_close(trained.model.encoder.state_dict(), own.model.encoder.state_dict())
    assert not torch.allclose(default.features(texts), trained.features(texts), atol=1e-3)
