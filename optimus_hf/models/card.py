"""A model's card, written from its configuration alone, so that every copy of the model can have one."""

import hashlib
import html
import json
import logging
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml
from huggingface_hub import ModelCard, ModelCardData

from ..saving.hub import listed
from ..saving.local_paths import without_local_paths
from ..saving.parts import CARD_NAME
from ..saving.sources import is_hub_id

logger = logging.getLogger(__name__)

_MARK = "<!-- Saving again rewrites this card, unless its text was edited."
_OWN = "<!-- Metadata that goes with this model:"
# What says something of one model alone, whoever wrote it.
_OF_ONE_MODEL = ("license", "license_name", "license_link", "language", "datasets", "metrics", "model-index")
_DESIGN = (
    *("latent_size", "wording_tokens", "injection", "pooling", "memory_slots"),
    *("vocab_size", "embedding_size", "hidden_size", "word_dropout", "use_latent", "conditions"),
    *("mean_norm", "bn_gamma", "bn_target_kl", "contrastive", "beta", "prior_components"),
)
_RESULTS = {
    "nll": "reconstruction loss on the last training batches, in nats a sentence",
    "kl": "KL on the last training batches, in nats a sentence",
    "eval_bleu": "BLEU of greedy reconstructions of the evaluation set, 0–100",
    "eval_exact_match": "share of the evaluation set reconstructed exactly",
    "eval_bleu_without_wording": "that BLEU from the learned part alone, with the wording blank",
    "eval_exact_match_without_wording": "that share from the learned part alone",
    "eval_reconstruction": "reconstruction loss on the evaluation set, in nats a sentence",
    "eval_kl": "KL on the evaluation set, in nats a sentence",
    "eval_conversion_accuracy": "share of the evaluation set's conversions that are right to the letter",
    "eval_conversion_bleu": "BLEU-4 over letters of those conversions, 0–1",
    "eval_active_units": "active latent dimensions",
}
_PARTS = re.compile(
    r"\s*(?P<metadata>---\n.*?\n---(?:\n|\Z))?(?P<text>.*?)(?:<!-- .{0,80} (?P<seal>\w{12}) -->)?\s*", re.S
)


def write_card(
    folder: Path,
    config: Any,
    source: str,
    tags: Any = None,
    earlier: Path | None = None,
    added: Mapping[str, Any] | None = None,
    is_another_model: bool = False,
) -> None:
    """Write the card of the model that `source`, a path or a Hub id, loads.

    It replaces `earlier` (by default the folder's own), unless someone edited its text, and keeps the metadata that
    they added. With `is_another_model`, their licence, language and data are not kept. `added` is more metadata.
    """
    earlier = earlier or folder / CARD_NAME
    metadata: dict[str, Any] | None = _metadata_if_replaceable(earlier) if earlier.exists() else {}
    if metadata is None:
        logger.warning(f"{source} has a {CARD_NAME} with someone's own text. It is kept, and no model card is written.")
        return
    if is_another_model and is_model_card(earlier):
        metadata = {key: value for key, value in metadata.items() if key not in _OF_ONE_MODEL}
    ours = {**(added or {}), **_metadata(config)}
    all_tags = [*listed(metadata.get("tags")), *listed(ours.get("tags")), *listed(tags), "vae", "text-vae"]
    metadata |= ours | {"tags": list(dict.fromkeys(all_tags))}
    data = ModelCardData(**metadata, ignore_metadata_errors=True)
    text = "\n\n".join([*_sections(config, source), *_note_of_own_metadata(config)])
    seal = f"{_MARK} {_seal(text)} -->"
    folder.mkdir(parents=True, exist_ok=True)
    ModelCard(f"---\n{data.to_yaml()}\n---\n\n{text}\n\n{seal}\n", ignore_metadata_errors=True).save(folder / CARD_NAME)


def write_shared_card(folder: Path, config: Any, repo_id: str, tags: Any, on_hub: Path | None, local: Path) -> None:
    """Write the card of `repo_id`, with the edits that were made to `local`, the card of a saved copy."""
    if (metadata := _metadata_if_replaceable(local)) is not None:
        metadata = without_local_paths(metadata)
        write_card(folder, config, repo_id, [*listed(metadata.pop("tags", None)), *listed(tags)], on_hub, metadata)
        return
    # What was written into it about this machine: the folder in the snippet, and any path given for the card.
    text = local.read_text("utf-8-sig", errors="replace")
    text = re.sub(r'(?m)^(space = LatentSpace\.from_pretrained\()".*?"', lambda found: f'{found[1]}"{repo_id}"', text)
    text = re.sub(r"(?m)^(\| \w+ \| |# |- )(.+?)( \|)?$", _row_without_paths, text)
    (folder / CARD_NAME).write_text(text, encoding="utf-8")


def is_model_card(path: Path) -> bool:
    """Whether `write_card` wrote this file, which may have been edited since."""
    return path.is_file() and _MARK.encode() in path.read_bytes()


def public_name(source: str) -> str:
    """A Hub id, or only the last part of a path."""
    return source if is_hub_id(source) else PureWindowsPath(os.path.abspath(source)).name  # splits at / and \


def _row_without_paths(row: re.Match[str]) -> str:
    value = html.unescape(row[2])
    public = without_local_paths(value)
    return row[0] if public == value else f"{row[1]}{public}{row[3] or ''}"


def _seal(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:12]


def _metadata_if_replaceable(path: Path) -> dict[str, Any] | None:
    parts: Any = _PARTS.fullmatch(path.read_text("utf-8-sig", errors="replace"))
    if parts["text"].strip() and parts["seal"] != _seal(parts["text"]):
        return None
    # Metadata that could not be written back, because it has comments or does not parse, counts as edited text.
    if re.search(r"\s#", parts["metadata"] or ""):
        return None
    try:
        given = yaml.safe_load((parts["metadata"] or "").strip().strip("-")) or {}
        # huggingface_hub 1 would split a lone tag into its letters.
        metadata = ModelCardData(**{**given, "tags": listed(given.get("tags"))}).to_dict()
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        return None
    own = ["base_model", "base_model_relation", *" ".join(re.findall(f"{_OWN}(.*)-->", parts["text"])).split()]
    metadata["tags"] = [tag for tag in metadata.get("tags", []) if _tag_word(tag) not in own]
    return {key: value for key, value in metadata.items() if key not in own}


def _note_of_own_metadata(config: Any) -> Iterable[str]:
    """Names what the model brought, so that the next card can tell it from what someone added."""
    own = (config.training_run or {}).get("metadata", {})
    if words := [*sorted(own.keys() & _OF_ONE_MODEL), *map(_tag_word, listed(own.get("tags")))]:
        yield f"{_OWN} {' '.join(words)} -->"


def _tag_word(tag: str) -> str:
    """A tag itself could end the comment, or hold a path."""
    return f"tag-{_seal(tag)}"


def _backbone_names(config: Any) -> dict[str, str]:
    return {role: name for role in config.sub_configs if (name := config.backbone_source(role)["name"])}


def _metadata(config: Any) -> dict[str, Any]:
    metadata = {"library_name": "optimus-hf", **(config.training_run or {}).get("metadata", {})}
    if on_hub := [name for name in _backbone_names(config).values() if is_hub_id(name)]:
        metadata |= {"base_model": on_hub, "base_model_relation": "finetune"}  # else the Hub takes two for a merge
    return metadata


def _sections(config: Any, source: str) -> Iterable[str]:
    run = config.training_run or {}
    yield f"# {_plain(run.get('title') or public_name(source))}"
    if hasattr(config, "conditions"):
        yield "A conditional VAE over letters: it turns a word into a point in a latent space, and that into any form."
        call = "sample(5, seed=0)"
    else:
        yield "A text VAE: it turns sentences into points in a latent space, and points into sentences."
        call = 'interpolate("A dog sleeps by the river.", "Two girls sing in the garden.", steps=5)'
    yield "## Use"
    yield "With the `optimus_hf` package installed:"
    yield (  # the name is a JSON string on one line, so it can end neither the Python string nor the block
        "```python\nfrom optimus_hf import LatentSpace\n\n"
        f"space = LatentSpace.from_pretrained({json.dumps(source, ensure_ascii=False)})\n"
        f"print(space.{call})\n```"
    )
    yield "## Design"
    backbones = {role: public_name(name) for role, name in _backbone_names(config).items()}
    yield _table("setting", backbones | {name: getattr(config, name) for name in _DESIGN if hasattr(config, name)})
    if getattr(config, "wording_tokens", 0):
        yield (
            f"The first {config.learned_size:,} numbers of a vector are learned. The rest are its wording, which is "
            "not in the Optimus paper: it stores the sentence, so an exact round trip says nothing of what the VAE "
            "learned. **Anyone who has a vector can read its text.**"
        )
    yield "## Training"
    if not run.get("steps"):
        yield "No training run is recorded."
        return
    facts = {name: run.get(name) for name in ("data", "sentences", "steps", "continued_from", "earlier_data")}
    yield _table("setting", facts | run.get("settings", {}))
    if results := {text: run["results"][name] for name, text in _RESULTS.items() if name in run.get("results", {})}:
        yield "## Results"
        yield _table("figure", results)
    if run.get("collapsed"):
        yield "**This model is collapsed:** its decoder ignores the latent."
    yield "## Limits"
    changing = "An edit or a path" if getattr(config, "wording_tokens", 0) else "A reconstruction"
    yield (
        f"It knows the kind of text it was trained on, and rewrites other text towards that. {changing} can "
        "change names, numbers and facts. It carries the biases and the licences of its data and of the models it "
        "started from."
    )


def _table(heading: str, rows: Mapping[str, Any]) -> str:
    lines = [f"| {_plain(name)} | {_plain(_shown(value))} |" for name, value in rows.items() if value is not None]
    return "\n".join([f"| {heading} | value |", "| --- | --- |", *lines])


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)


def _plain(text: str) -> str:
    """`text` on one line, with nothing left that Markdown or HTML would read as markup."""
    return re.sub(
        r"[\\`*\[\]<>&|~$#!:@]|(?<![^\W_])_|_(?![^\W_])", lambda found: f"&#{ord(found[0])};", " ".join(text.split())
    )
