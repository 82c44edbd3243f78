import html
import json
import re

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from tiny import SENTENCES

from optimus_hf import BetaScheduleCallback, LatentSpace
from optimus_hf.models.card import write_card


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


@pytest.mark.parametrize(
    "edit",
    [lambda _: b"# My project\xe9", lambda card: card.replace(b"## Limits", b"## Mine"), lambda card: card + b"More."],
)
def test_text_that_someone_wrote_is_kept(cli, trained, space, tmp_path, edit):
    space.save_pretrained(tmp_path)
    (tmp_path / "README.md").write_bytes(theirs := edit((tmp_path / "README.md").read_bytes()))
    space.save_pretrained(tmp_path)
    status, _, error = cli("train", "--model", trained, "--output-dir", tmp_path, "--max-steps", 1, "--overwrite")
    assert status == 0 and "It is kept" in error
    assert (tmp_path / "README.md").read_bytes() == theirs


def test_metadata_that_someone_added_is_kept(space, tmp_path):
    (tmp_path / "README.md").write_bytes(
        b"\xef\xbb\xbf---\r\nlicense: mit\r\ntags: mine\r\nbase_model: old/one\r\n---\r\n"
    )
    for _ in range(2):
        space.save_pretrained(tmp_path)
        card = ModelCard.load(tmp_path / "README.md")
        assert (card.data.license, card.data.tags) == ("mit", ["mine", "vae", "text-vae"])
        assert "## Use" in card.text and card.data.base_model is None


@pytest.mark.parametrize(
    "line", ["2024: x", "eval_results: 3", "model-index: [{name: x}]", "a: b  # why", "a: [", "- a"]
)
def test_metadata_that_cannot_be_written_back_is_left_alone(space, tmp_path, line):
    (tmp_path / "README.md").write_text(theirs := f"---\n{line}\n---\n")
    write_card(tmp_path, space.model.config, "my-vae")
    assert (tmp_path / "README.md").read_text() == theirs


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
