import json

import pytest
import torch
from huggingface_hub import ModelCard
from sentence_transformers import SentenceTransformer
from tiny import SENTENCES

from optimus_hf import LatentSpace, export_model
from optimus_hf.latent.posterior import DiagonalGaussian

TEXTS = [*SENTENCES[:9], "\ufeff Two\u00a0 girls\r\nsing ", "Cafe\u0301 </s> [CLS] <sep>", "東京"]


@pytest.mark.parametrize(
    ("encoder", "settings"),
    [
        ("bert", {}),
        ("bert", {"pooling": "mean", "mean_norm": "layer", "learned_size": 8, "wording_tokens": 16}),
        ("bert", {"bn_gamma": 0.6}),
        ("bert", {"contrastive": "ceae"}),
        *((family, {}) for family in ("roberta", "distilbert", "xlnet", "modernbert", "mpnet", "albert", "t5")),
    ],
)
def test_the_folder_gives_embeds_vectors_with_that_librarys_own_modules(
    build, make_trainer, tmp_path, encoder, settings
):
    space = LatentSpace(*build(encoder, **settings))
    make_trainer(space.model, space.processor, max_steps=2, learning_rate=1e-2).train()
    space.save_pretrained(tmp_path / "vae")
    export_model(tmp_path / "out", tmp_path / "vae", sentence_transformers=True)
    vectors = SentenceTransformer(str(tmp_path / "out")).encode(TEXTS, convert_to_tensor=True)
    torch.testing.assert_close(vectors, space.embed(TEXTS), atol=1e-5, rtol=0)
    modules = json.loads((tmp_path / "out/modules.json").read_text())
    assert all(module["type"].startswith("sentence_transformers.") for module in modules)
    settings = "".join(path.read_text("utf-8") for path in (tmp_path / "out").rglob("*.json"))
    assert "optimus" not in settings.lower() and str(tmp_path.parent) not in settings


def test_it_keeps_the_licence_and_replaces_only_its_own_kind(build, cli, tmp_path):
    space = LatentSpace(*build())
    space.model.config.training_run = {"metadata": {"license": "cc-by-sa-4.0"}}
    for name in ("vae", "other"):
        space.save_pretrained(tmp_path / name)
    export = "--model", tmp_path / "vae", "--sentence-transformers"
    assert cli("export", tmp_path / "out", *export)[0] == 0
    assert ModelCard.load(tmp_path / "out/README.md").data.license == "cc-by-sa-4.0"
    (tmp_path / "out/README.md").write_text(edited := (tmp_path / "out/README.md").read_text() + "My own words.")
    assert cli("export", tmp_path / "out", *export, "--overwrite")[0] == 0
    assert (tmp_path / "out/README.md").read_text() == edited
    for name, flags, message in [
        ("out", (), "--overwrite"),
        ("other", ("--overwrite",), "not an empty folder"),
        ("new", ("--delta",), "cannot open a delta"),
    ]:
        status, _, error = cli("export", tmp_path / name, *export, *flags)
        assert status == 2 and message in error


def test_a_model_that_it_cannot_express_leaves_nothing(build_any, tmp_path, monkeypatch):
    for name in ("lstm", "optimus"):
        LatentSpace(*build_any(name)[:2]).save_pretrained(tmp_path / name)
    bent = classmethod(lambda kind, location, spread, config: kind(location.tanh(), spread))
    monkeypatch.setattr(DiagonalGaussian, "from_encoder", bent)
    for name, message in (("lstm", "transformer encoder"), ("optimus", "no modules")):
        with pytest.raises(ValueError, match=message):
            export_model(tmp_path / "out", tmp_path / name, sentence_transformers=True)
    assert not (tmp_path / "out").exists()
