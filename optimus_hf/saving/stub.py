"""The file through which `trust_remote_code=True` opens a saved model. It only imports the installed package."""

import json
from pathlib import Path
from typing import Any

STUB_NAME = "optimus_hf_stub.py"

_CLASSIFIER = "OptimusForSequenceClassification"
# By the name of a configuration or a processor, what each Auto class takes from the stub.
_AUTO_CLASSES = {
    "OptimusConfig": {"AutoModel": "OptimusForVAE", "AutoModelForSequenceClassification": _CLASSIFIER},
    "OptimusClassifierConfig": {"AutoModel": _CLASSIFIER, "AutoModelForSequenceClassification": _CLASSIFIER},
    "LstmVAEConfig": {"AutoModel": "LstmVAE"},
    "Seq2SeqCVAEConfig": {"AutoModel": "Seq2SeqCVAE"},
    **{name: {} for name in ("OptimusProcessor", "LstmProcessor", "Seq2SeqCVAEProcessor")},
}
_NAMES = sorted({*_AUTO_CLASSES, *(name for models in _AUTO_CLASSES.values() for name in models.values())})
_TEXT = '"""Lets the Auto classes find the optimus-hf package, which must be installed."""\n\n' + "".join(
    f"from optimus_hf import {name}\n" for name in _NAMES
)


def is_the_packages(kind: type) -> bool:
    return kind.__module__.startswith("optimus_hf.")


def write_stub(part: Any, folder: Path) -> None:
    """Set the `auto_map` of a configuration or a processor. The stub cannot import a user's own class."""
    name, module = type(part).__name__, Path(STUB_NAME).stem
    if name in _AUTO_CLASSES and is_the_packages(type(part)) and not getattr(part, "saved_class", None):
        classes = {"AutoConfig" if name.endswith("Config") else "AutoProcessor": name, **_AUTO_CLASSES[name]}
        part.auto_map = {auto: f"{module}.{target}" for auto, target in classes.items()}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / STUB_NAME).write_text(_TEXT, encoding="utf-8")
    else:
        auto_map = vars(part).pop("auto_map", None) or {}
        if others := {auto: target for auto, target in auto_map.items() if module not in target}:
            part.auto_map = others


def remove_stub(folder: Path) -> None:
    """A folder inside the package is opened by the package, and has no use for remote code."""
    (folder / STUB_NAME).unlink()
    for path in (folder / "config.json", folder / "processor_config.json"):
        settings = {name: value for name, value in json.loads(path.read_bytes()).items() if name != "auto_map"}
        path.write_text(json.dumps(settings, indent=2) + "\n", "utf-8")
