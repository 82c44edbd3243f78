import pytest
import torch
from tiny import CORPUS

from optimus_hf.latent.wording import EMPTY, UNMOVED
from optimus_hf.models.optimus.neighbours import NEIGHBOURS, Neighbours
from optimus_hf.training.drafts import Drafts
from optimus_hf.training.english_edits import EnglishEdits

WORDS = """walk walked walking end ende ended ending hop hopped hopping hope hoped hoping carry carried carrying
report reported reporting"""


@pytest.mark.parametrize(
    ("source", "target", "text", "expected"),
    [
        ("present", "past", "Maria walks 3 miles and is tired.", "Maria walked 3 miles and was tired."),
        ("present", "past", "The reports are long.", "The reports were long."),
        ("present", "past", "Can you find me?", "Can you find me?"),
        ("past", "present", "I ended it, and she hoped so.", "I end it, and she hopes so."),
        ("past", "present", "It was carried by Tom.", "It is carried by Tom."),
        ("past", "future", "He carried $5.", "He will carry $5."),
        ("future", "present", "They will be here.", "They are here."),
        ("affirmative", "negative", "She went home.", "She did not go home."),
        ("negative", "affirmative", "He doesn't carry it.", "He carries it."),
        ("negative", "affirmative", "It is not here.", "It is here."),
        ("masculine", "feminine", "He met his brother.", "She met her sister."),
        ("present", "past", "你好。", "你好。"),
    ],
)
def test_the_rules_of_english(source, target, text, expected):
    assert EnglishEdits(set(WORDS.split())).change(text, source, target) == expected


def test_neighbours_are_the_nearest_by_centred_cosine():
    weight = torch.randn(300, 16, generator=torch.Generator().manual_seed(0)) + 3
    unit = torch.nn.functional.normalize(weight - weight.mean(0))
    expected = (unit @ unit.T).fill_diagonal_(-2).topk(NEIGHBOURS).indices
    neighbours = Neighbours(weight)
    assert neighbours.of(torch.tensor([7, 7, 2])).equal(expected[[7, 7, 2]])
    assert neighbours.of(torch.arange(300)).equal(expected)
    assert neighbours.describes(weight) and not neighbours.describes(weight.add_(1))


def drafts_of(build, texts, seed):
    model, processor = build(learned_size=8, wording_tokens=40, pooling="mean")
    sentences = [ids[1:-1] for ids in processor(texts, padding=False)["input_ids"]]
    torch.manual_seed(seed)
    with torch.no_grad():
        neighbours = Neighbours(model.get_input_embeddings().weight)
        rows, wording = Drafts(processor)(sentences, neighbours, model._learned_posterior)
    drafts = [processor.decode(tokens[tokens != EMPTY]) for tokens in wording.tokens]
    return rows, drafts, wording, lambda some: model.encode(**processor(some, return_tensors="pt")).learned.mean


def test_a_drafts_move_leads_to_its_sentence(build):
    texts = CORPUS[::61]
    rows, drafts, wording, encode = drafts_of(build, texts, 0)
    assert rows[: len(texts)].tolist() == list(range(len(texts)))
    wanted = encode([texts[row] for row in rows]) - encode(drafts)
    changed = wanted.norm(dim=1) > 0.1
    assert 0.7 < changed.float().mean() < 1
    assert torch.cosine_similarity(wanted, wording.move)[changed].median() > 0.8
    assert (wording.distance > UNMOVED).float().mean() > 0.95  # or the editor would be made to copy
    assert drafts == drafts_of(build, texts, 0)[1] != drafts_of(build, texts, 1)[1]


@pytest.mark.parametrize("texts", [["A"], ["你好"], ["dog " * 38], ["<|endoftext|>", "?"]])
def test_any_sentence_that_fits_has_a_draft(build, texts):
    for seed in range(6):
        _, drafts, wording, _ = drafts_of(build, texts, seed)
        assert len(drafts) >= len(texts) and wording.lengths.all() and wording.move.isfinite().all()
