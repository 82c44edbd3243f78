"""Taking this machine's paths out of settings that are about to be uploaded."""

import json
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from .sources import is_hub_id

# Vocabularies are not among these: a token may look like a path.
_SETTINGS_FILES = ("*config.json", "training_args.json", "trainer_state.json")
# Nor is a label such as "/Arts/Music" a path.
_VERBATIM = re.compile(r"id2label|label2id|conditions|\w*_tokens?|added_tokens_decoder|\w*_template")
# Both kinds on every system, since a model may have been saved on another.
_ROOT = r"(?:(?:file://|~[\w.-]*)?/|[A-Za-z]:[\\/]|\\\\)"
_PATH = re.compile(_ROOT + r".*\w")
# Not the rest of a URL, nor the target of a Markdown link.
_FOLDERS_IN_TEXT = re.compile(r"""(?<![^\s=,;(_"'`])(?<!\]\()""" + _ROOT + r"(?:[^\s,;\\/]+[\\/])+")


def remove_local_paths(folder: Path) -> None:
    """Rewrite the settings files under `folder`, which must be a copy: a local delta needs its backbones' paths."""
    for path in [path for pattern in _SETTINGS_FILES for path in folder.rglob(pattern)]:
        settings = json.loads(path.read_bytes())
        if (public := without_local_paths(settings)) != settings:
            path.write_text(json.dumps(public, indent=2) + "\n", encoding="utf-8")


def without_local_paths(value: Any, key: str = "") -> Any:
    """A copy of JSON data, in which a path is cut to its last part, or emptied if loading would follow it."""
    if _VERBATIM.fullmatch(key):
        return value
    if key == "backbones" and value:
        return {role: {**source, "name": _hub_id_only(source.get("name"))} for role, source in value.items()}
    if isinstance(value, dict):
        return {without_local_paths(name): without_local_paths(item, str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_local_paths(item) for item in value]
    if not isinstance(value, str):
        return value
    if key.endswith("name_or_path"):
        return _hub_id_only(value)
    if key == "best_model_checkpoint":  # a resumed run finds it again by best_global_step
        return None
    if _PATH.match(value):
        return None if key.endswith("_file") else PureWindowsPath(value).name
    return without_folders(value)


def without_folders(text: str) -> str:
    """Prose, with each absolute path in it cut to its last part."""
    return _FOLDERS_IN_TEXT.sub("", text)


def _hub_id_only(name: str | None) -> str:
    """The last part of a path would be taken for the id of someone else's model."""
    return name if name and is_hub_id(name) else ""
