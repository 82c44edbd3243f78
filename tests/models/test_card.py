import html
import json
import re

import pytest
import yaml
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from pages import ROOT
from tiny import SENTENCES

from optimus_hf import BetaScheduleCallback, LatentSpace
from optimus_hf.models.card import is_model_card, write_card, write_shared_card
from optimus_hf.saving.sources import SHIPPED


def table(folder):
    return dict(re.findall(r"^\| (.*) \| (.*) \|$", (folder / "README.md").read_text("utf-8"), re.MULTILINE))


def run_snippet(folder):
    fences = [token for token in MarkdownIt().parse(ModelCard.load(folder / "README.md").text) if token.type == "fence"]
    (snippet,) = fences
    exec(snippet.content, {})


def test_a_run_gets_a_card_with_its_own_figures(cli, trained, tmp_path, capsys):
    (tmp_path / "mine.txt").write_text("\n".join(SENTENCES))
    flags = "--max-steps", 3, "--eval-file", tmp_path / "mine.txt", "--learning-rate", 2e-4, "--json"
    _, out, _ = cli("train", tmp_path / "mine.txt", "--model", trained, "--output-dir", tmp_path / "out", *flags)
    metrics, rows = json.loads(out), table(tmp_path / "out")
    assert (rows["data"], rows["sentences"], rows["steps"]) == ("mine.txt", str(len(SENTENCES)), "3")
    assert (rows["learning_rate"], rows["continued_from"]) == ("0.0002", trained.name)
    shown = {name: float(next(rows[key] for key in rows if key.startswith(start))) for name, start in FIGURES.items()}
    assert shown == pytest.approx({name: metrics[name] for name in FIGURES}, rel=1e-3)
    card = ModelCard.load(tmp_path / "out/README.md")
    assert card.data.library_name == "optimus-hf" and card.data.base_model is None  # a folder is no Hub id
    run_snippet(tmp_path / "out")
    assert capsys.readouterr().out.startswith("[")


FIGURES = {"eval_bleu": "BLEU", "eval_kl": "KL on the evaluation", "kl": "KL on the last"}


def test_the_card_follows_the_weights(build, make_trainer, tmp_path):
    model, processor = build()
    extras = {"eval_dataset": SENTENCES, "callbacks": [BetaScheduleCallback(beta_max=0.25)]}
    trainer = make_trainer(model, processor, trainer=extras, eval_strategy="steps", eval_steps=2)
    trainer.train()
    trainer.save_model()
    LatentSpace.from_pretrained(tmp_path / "run").save_pretrained(tmp_path / "copy")
    assert table(tmp_path / "copy") == table(tmp_path / "run")
    assert table(tmp_path / "run")["beta_max"] == "0.25" and "BLEU" in str(table(tmp_path / "run"))
    trainer = make_trainer(model, processor, max_steps=2)
    trainer.train()
    trainer.save_model()
    assert table(tmp_path / "run")["steps"] == "2" and "BLEU" not in str(table(tmp_path / "run"))


def test_names_stay_text(build, make_trainer, tmp_path, capsys):
    name = '<img src=x onerror="f()"> **b** [a](b) | `c` _d_ $e$\n```\n# f'
    folder = tmp_path / name
    trainer = make_trainer(*build(), output_dir=str(folder))
    trainer.train()
    trainer.save_model()
    trainer.create_model_card(dataset=name, tags=["a: b\n---"])
    card = ModelCard.load(folder / "README.md")
    page = MarkdownIt().enable("table").render(card.text)
    plain = html.escape(" ".join(name.split()))
    assert f"<h1>{plain}</h1>" in page and f"<td>{plain}</td>" in page
    assert "a: b ---" in card.data.tags
    capsys.readouterr()
    run_snippet(folder)
    assert capsys.readouterr().out.startswith("[")


def test_a_save_rewrites_our_section_and_keeps_the_text_around_it(build, space, cli, trained, tmp_path):
    LatentSpace(*build()).save_pretrained(tmp_path)
    above, below = b"\r\n# Caf\xe9 {0}\r\n\r\n---\r\n", b"\r\nMore, in /home/ann/notes."
    card, start = tmp_path / "README.md", b"<!-- optimus-hf: a save"
    card.write_bytes(card.read_bytes().replace(start, above + start).replace(b"## Limits", b"## Stale") + below)
    assert cli("export", tmp_path, "--model", trained, "--overwrite")[0] == 0
    once = card.read_bytes()
    assert above + start in once and once.endswith(below) and b"| latent_size | 32 |" in once and b"Stale" not in once
    space.save_pretrained(tmp_path)
    assert card.read_bytes() == once


OLD_CARD = (ROOT / "tests/formats/4/model/README.md").read_bytes()
NOT_OURS = {
    "own": lambda _: b"# My project\xe9",
    "utf-16": lambda card: card.decode().encode("utf-16"),
    "no end": lambda card: card.replace(b"<!-- optimus-hf: end", b"Mine. <!--"),
    "two starts": lambda card: card.replace(b"<!-- optimus-hf: end", b"Mine. <!--") + card,
    "old": lambda _: OLD_CARD,
    "old, edited": lambda _: OLD_CARD.replace(b"## Use", b"Mine.\n\n## Use"),
    "bad metadata": lambda card: card.replace(b"---\n", b"---\na: [\n", 1),
    "a list for metadata": lambda _: b"---\n- a\n---\n",
}


@pytest.mark.parametrize("edit", NOT_OURS.values(), ids=NOT_OURS)
def test_a_card_without_one_marked_section_is_left_alone(space, tmp_path, caplog, edit):
    write_card(tmp_path, space.model.config, "my-vae")
    (tmp_path / "README.md").write_bytes(theirs := edit((tmp_path / "README.md").read_bytes()))
    write_card(tmp_path, space.model.config, "other", is_another_model=True)
    assert (tmp_path / "README.md").read_bytes() == theirs and "It is kept" in caplog.text


def test_a_shared_card_has_the_users_part_of_both_copies_and_no_path(build, tmp_path):
    config = build()[0].config
    config.training_run = {"metadata": {"tags": ["from /home/ann/x -->"]}}
    for name, header, above, below in (
        ("hub", "pinned: true", "Said on the Hub.", "Replaced."),
        ("local", "notes: /home/ann/notes.txt", "", "See `/home/ann/runs/log.txt`."),
    ):
        (tmp_path / name).mkdir()
        write_card(tmp_path / name, config, "/home/ann/vae")
        text = (tmp_path / name / "README.md").read_text("utf-8").replace("---\n", f"---\n{header}\n", 1)
        (tmp_path / name / "README.md").write_text(text.replace("\n<!--", f"{above}\n<!--", 1) + below, "utf-8")
    config.training_run = None
    write_shared_card(tmp_path, config, "me/vae", [], tmp_path / "hub/README.md", tmp_path / "local/README.md")
    card = ModelCard.load(tmp_path / "README.md")
    assert (card.data.pinned, card.data.notes, card.data.tags) == (True, "notes.txt", ["vae", "text-vae"])
    assert "Said on the Hub." in card.text and card.text.endswith("See `log.txt`.") and "ann/" not in card.content


@pytest.mark.parametrize("name", SHIPPED)
def test_an_included_card_is_marked(name):
    assert is_model_card(SHIPPED[name] / "README.md")


def test_metadata_that_someone_added_is_kept(space, tmp_path):
    (tmp_path / "README.md").write_bytes(
        b"\xef\xbb\xbf---\r\nlicense: mit\r\ntags: mine\r\nbase_model: old/one\r\n---\r\n"
    )
    for _ in range(2):
        space.save_pretrained(tmp_path)
        card = ModelCard.load(tmp_path / "README.md")
        assert (card.data.license, card.data.tags) == ("mit", ["mine", "vae", "text-vae"])
        assert "## Use" in card.text and card.data.base_model is None


@pytest.mark.parametrize("line", ["2024: x", "model-index: [{name: x}]", "colour: '#fff'", "a: b  # why"])
def test_unusual_metadata_is_kept_and_a_comment_stops_its_update(space, tmp_path, caplog, line):
    (tmp_path / "README.md").write_text(f"---\n{line}\n---\n")
    write_card(tmp_path, space.model.config, "my-vae")
    _, header, text = (tmp_path / "README.md").read_text("utf-8").split("---\n", 2)
    assert yaml.safe_load(line).items() <= yaml.safe_load(header).items() and "## Use" in text
    assert (header == f"{line}\n") == ("not updated" in caplog.text) == ("why" in line)


def test_a_licence_added_after_saving_reaches_copies(build, make_trainer, cli, tmp_path):
    trainer = make_trainer(*build(), save_delta=True)
    trainer.train()
    trainer.save_model()
    trainer.create_model_card(license="cc-by-sa-4.0")
    assert cli("export", tmp_path / "copy", "--model", tmp_path / "run")[0] == 0
    assert ModelCard.load(tmp_path / "copy/README.md").data.license == "cc-by-sa-4.0"


@pytest.mark.parametrize("licence", ["cc-by-sa-4.0", "mit"])
def test_fine_tunes_keep_a_share_alike_licence_and_its_credits(build, make_trainer, tmp_path, licence):
    model, processor = build()
    model.config.training_run = {"data": "Old corpus", "metadata": {"license": licence}}
    for _ in range(2):
        trainer = make_trainer(model, processor, max_steps=1)
        trainer.train()
    trainer.save_model()
    card, binds = ModelCard.load(tmp_path / "run/README.md"), licence != "mit"
    assert (card.data.license, card.text.count("Old corpus")) == ((licence, 1) if binds else (None, 0))
