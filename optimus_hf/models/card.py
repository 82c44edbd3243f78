"""A model's card. One marked section is ours, written from the configuration alone, and the rest is the user's."""

import json
import logging
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import quote

import yaml

from ..saving.hub import listed
from ..saving.local_paths import without_folders, without_local_paths
from ..saving.parts import CARD_NAME
from ..saving.sources import is_hub_id

logger = logging.getLogger(__name__)

_START = "<!-- optimus-hf: a save rewrites this section. Write above it, or below its end. -->"
_END = "<!-- optimus-hf: end of section -->"
# It names what the model brought to the metadata, so that the next save can tell that from what the user added.
_BROUGHT = "<!-- Metadata that goes with this model:"
_TEMPLATE = "{header}{above}" + _START + "\n\n{section}\n\n" + _BROUGHT + " {brought} -->\n" + _END + "{below}"
# What says something of one model alone, whoever wrote it.
_OF_ONE_MODEL = ("license", "license_name", "license_link", "language", "datasets", "metrics", "model-index")
_DESIGN = (
    *("latent_size", "wording_tokens", "injection", "pooling", "memory_slots"),
    *("vocab_size", "embedding_size", "hidden_size", "word_dropout", "use_latent", "conditions"),
    *("posterior", "prior", "regularizers", "mean_norm", "bn_gamma", "bn_target_kl", "contrastive"),
    *("beta", "prior_components"),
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


@dataclass
class _UsersPart:
    metadata: dict[str, Any] = field(default_factory=dict)
    above: str = "\n"
    below: str = "\n"
    fixed_header: str | None = None  # one with comments, which writing its metadata back would lose


def write_card(
    folder: Path,
    config: Any,
    source: str,
    tags: Any = None,
    earlier: Path | None = None,
    is_another_model: bool = False,
    local: _UsersPart | None = None,
) -> None:
    """Write the card of the model that `source`, a path or a Hub id, loads, with the user's part of `earlier`.

    With `is_another_model`, their licence, language and data are not kept. `local` goes on top of their part.
    """
    earlier, local = earlier or folder / CARD_NAME, local or _UsersPart()
    theirs = _read(earlier) if earlier.exists() else _UsersPart()
    if theirs is None:
        remedy = "It is kept, and no model card is written. Delete it to get one."
        logger.warning(f"The {CARD_NAME} of {source} has no section marked for optimus-hf, or bad metadata. {remedy}")
        return
    stale = _OF_ONE_MODEL if is_another_model and is_model_card(earlier) else ()
    run = (config.training_run or {}).get("metadata", {})
    layers = {key: value for key, value in theirs.metadata.items() if key not in stale}, local.metadata, run
    all_tags = [*(tag for layer in layers for tag in listed(layer.get("tags"))), *listed(tags), "vae", "text-vae"]
    metadata = layers[0] | local.metadata | {"library_name": "optimus-hf"} | run | {"tags": [*dict.fromkeys(all_tags)]}
    if on_hub := [name for name in _backbone_names(config).values() if is_hub_id(name)]:
        metadata |= {"base_model": on_hub, "base_model_relation": "finetune"}  # else the Hub takes two for a merge
    if theirs.fixed_header:
        logger.warning(f"The metadata of {source}'s card has comments, so it is not updated. Check its licence.")
    text = _TEMPLATE.format(
        header=theirs.fixed_header or f"---\n{yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)}---\n",
        above=local.above if local.above.strip() else theirs.above,
        section="\n\n".join(_sections(config, source)),
        brought=" ".join([*sorted(run.keys() & _OF_ONE_MODEL), *map(_tag_word, listed(run.get("tags")))]),
        below=local.below if local.below.strip() else theirs.below,
    )
    (folder / CARD_NAME).write_bytes(text.encode(errors="surrogateescape"))


def write_shared_card(folder: Path, config: Any, repo_id: str, tags: Any, on_hub: Path | None, local: Path) -> None:
    """Write the card of `repo_id`, with what the user added to `local`, the card of a saved copy, less its paths."""
    ours = _read(local) or _UsersPart()
    public = _UsersPart(without_local_paths(ours.metadata), without_folders(ours.above), without_folders(ours.below))
    write_card(folder, config, repo_id, tags, on_hub, local=public)


def is_model_card(path: Path) -> bool:
    """Whether the file has our section."""
    return path.is_file() and _START.encode() in path.read_bytes()


def public_name(source: str) -> str:
    """A Hub id, or only the last part of a path."""
    return source if is_hub_id(source) else PureWindowsPath(os.path.abspath(source)).name  # splits at / and \


def _read(path: Path) -> _UsersPart | None:
    """`None` for a file that is all the user's. One with metadata alone, as the Hub makes, has no text to lose."""
    text = path.read_bytes().decode("utf-8-sig", errors="surrogateescape")  # which gives any bytes back
    found = re.match(r"\s*---[ \t\r]*\n(.*?\n)??---[ \t\r]*(\n|\Z)", text, re.DOTALL)
    header, given, body = (found[0], found[1] or "", text[found.end() :]) if found else ("", "", text)
    parts = re.split(f"({re.escape(_START)}|{re.escape(_END)})", body if body.strip() else f"\n{_START}{_END}\n")
    try:
        metadata = {**(yaml.safe_load(given) or {})}
    except (yaml.YAMLError, TypeError, ValueError):
        return None
    if parts[1::2] != [_START, _END]:
        return None
    own = ["base_model", "base_model_relation", *" ".join(re.findall(f"(?m)^{_BROUGHT}(.*)-->", parts[2])).split()]
    metadata["tags"] = [tag for tag in listed(metadata.get("tags")) if _tag_word(tag) not in own]
    # A # inside a value is no comment.
    has_comments = given.count("#") > str(yaml.safe_load(given)).count("#")
    kept = {key: value for key, value in metadata.items() if key not in own}
    return _UsersPart(kept, parts[0], parts[4], header.rstrip("\n") + "\n" if has_comments else None)


def _tag_word(tag: str) -> str:
    return f"tag:{quote(tag, errors='replace')}"  # a tag itself could end the comment


def _backbone_names(config: Any) -> dict[str, str]:
    return {role: name for role in config.sub_configs if (name := config.backbone_source(role)["name"])}


def _sections(config: Any, source: str) -> Iterable[str]:
    run = config.training_run or {}
    yield f"# {_plain(run.get('title') or public_name(source))}"
    if getattr(config, "conditions", None):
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
    yield _table("setting", backbones | {name: getattr(config, name, None) for name in _DESIGN})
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
    lines = [f"| {_plain(name)} | {_plain(_shown(value))} |" for name, value in rows.items() if value not in (None, ())]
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
