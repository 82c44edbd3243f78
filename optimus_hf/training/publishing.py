"""The part of `VAETrainer` that writes deltas and model cards, and pushes them."""

import json
import logging
from inspect import signature
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import Trainer

from ..models.card import write_card
from ..models.hub import adopt_card, hub_errors
from ..models.sources import BackboneUnavailable, check_has_backbones
from .record import amend_run

logger = logging.getLogger(__name__)


class PublishingTrainer(Trainer):
    model: Any
    _running = False  # what is saved during a run is a checkpoint: whole, so that resuming is exact
    _pushing: dict[str, Any] | None = None  # the arguments of the push under way

    def __init__(self, model: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
        if args.save_delta and model is not None:  # before the stock Trainer creates a repository
            _check_delta(model, args)
        super().__init__(model, args, *rest, **kwargs)
        if args.save_delta and model is None:
            _check_delta(self.model, args)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model, its processor, the run's settings and a model card."""
        super().save_model(output_dir, _internal_call)
        if self.args.should_save and not _internal_call and not (self.args.push_to_hub and output_dir is None):
            folder = output_dir or self.args.output_dir
            write_card(Path(folder), self.model.config, str(folder))

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """Write the card in `output_dir`. Of the stock arguments, `tasks` and `dataset_args` are not used."""
        config, folder = self.model.config, Path(self.args.output_dir)
        before, given = config.training_run, signature(super().create_model_card).bind(*args, **kwargs).arguments
        config.training_run = amend_run(before, given) or None
        if not self.is_world_process_zero():
            return
        _amend_saved_run(folder / "config.json", before, config.training_run)
        if self._pushing is not None:
            token, revision = (
                self._pushing.get(key) or getattr(self.args, f"hub_{key}") for key in ("token", "revision")
            )
            adopt_card(self.hub_model_id, folder, token, revision)
        write_card(folder, config, self.hub_model_id or str(folder))

    def init_hf_repo(self, *args: Any, **kwargs: Any) -> None:
        with hub_errors(self.args.hub_model_id or Path(self.args.output_dir).absolute().name):
            super().init_hf_repo(*args, **kwargs)

    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        """Save, then upload everything in `output_dir` but the checkpoints. The arguments are the stock ones."""
        if self.args.save_delta:
            check_has_backbones(self.model.config, public=True)
        self._pushing = dict(signature(super().push_to_hub).bind(*args, **kwargs).arguments)
        try:
            return super().push_to_hub(*args, **kwargs)
        finally:
            self._pushing = None

    def _save(self, output_dir: str | None = None, state_dict: dict[str, Tensor] | None = None) -> None:
        folder = output_dir or self.args.output_dir
        if self._running or not self.args.save_delta:
            return super()._save(output_dir, state_dict)
        try:
            self.model.save_pretrained(folder, state_dict=state_dict, delta=True)
        except BackboneUnavailable as error:  # a finished run is worth more than a small folder
            logger.warning(f"The model is saved whole, not as a delta. {error}")
            return super()._save(output_dir, state_dict)
        if self.processing_class is not None:
            self.processing_class.save_pretrained(folder)


def _check_delta(model: Any, args: Any) -> None:
    check_has_backbones(model.config, public=args.push_to_hub)
    model._check_delta(Path(args.output_dir))


def _amend_saved_run(path: Path, before: dict[str, Any] | None, after: dict[str, Any] | None) -> None:
    """Copies of a model get their cards from its saved configuration, so that must change too, if it is this run's."""
    if before != after and path.is_file() and (saved := json.loads(path.read_bytes())).get("training_run", 0) == before:
        path.write_text(json.dumps(saved | {"training_run": after}, indent=2, sort_keys=True) + "\n", encoding="utf-8")
