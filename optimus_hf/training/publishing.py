"""The part of `VAETrainer` that writes deltas and model cards, and pushes them."""

import json
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, partial
from inspect import signature
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import Trainer
from transformers.integrations import TensorBoardCallback
from transformers.utils import CONFIG_NAME, PushInProgress

from ..saving.atomic import replacing_file
from ..saving.folders import Overwrite, saving_in
from ..saving.hub import Upload, hub_errors, listed, open_repository
from ..saving.parts import CARD_NAME, STATE_NAME
from ..saving.run_uploads import copy_checkpoint, copy_model, write_logs
from ..saving.sources import BackboneUnavailable, check_has_backbones
from .record import amend_run

logger = logging.getLogger(__name__)

_WITH_CHECKPOINTS = ("checkpoint", "all_checkpoints")


class PublishingTrainer(Trainer):
    model: Any
    _running = False  # what is saved during a run is a checkpoint: whole, so that resuming is exact
    hub_model_id: Any
    push_in_progress: Any = None

    def __init__(self, model: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
        if args.save_delta and model is not None:  # before the stock Trainer creates a repository
            _check_delta(model, args)
        super().__init__(model, args, *rest, **kwargs)
        if args.save_delta and model is None:
            _check_delta(self.model, args)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model, its processor, the run's settings and a model card, all or nothing."""
        self._save_in(output_dir, card=not (_internal_call and self._running))
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub(commit_message="Model save")

    def save_state(self) -> None:
        """Save the run's logs in `output_dir`."""
        if self.is_world_process_zero():
            with replacing_file(Path(self.args.output_dir, STATE_NAME)) as draft:
                self.state.save_to_json(str(draft))

    def _save_in(self, output_dir: str | None = None, card: bool = True, overwrite: Overwrite | None = None) -> None:
        """Call it on every process, since a sharded model is gathered."""
        folder, writes = Path(output_dir or self.args.output_dir), self.args.should_save
        name = str(output_dir or self.hub_model_id or folder) if card else None
        token, self.args.hub_token = self.args.hub_token, None  # the stock method pickles the arguments
        try:
            with saving_in(folder, self.model.config, name, overwrite) if writes else nullcontext(folder) as staging:
                super().save_model(str(staging), _internal_call=True)
                # Logs that are there already may be an earlier run's.
                if writes and (overwrite or (self.state.global_step and (folder / STATE_NAME).is_file())):
                    self.state.save_to_json(str(staging / STATE_NAME))
        finally:
            self.args.hub_token = token

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        """Write the card in `output_dir`. Of the stock arguments, `tasks` and `dataset_args` are not used."""
        config, folder = self.model.config, Path(self.args.output_dir)
        before, given = config.training_run, signature(super().create_model_card).bind(*args, **kwargs).arguments
        config.training_run = amend_run(before, given) or None
        if not self.is_world_process_zero():
            return
        with saving_in(folder, config, self.hub_model_id or str(folder)) as staging:
            _amend_saved_run(folder / CONFIG_NAME, staging, before, config.training_run)

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        """Create the repository. If it is to be private, one that exists and is public raises a `ValueError`."""
        if self.args.push_to_hub and self.args.hub_strategy in _WITH_CHECKPOINTS and self._shards_checkpoints:
            raise ValueError(
                "The checkpoints of DeepSpeed and of FSDP's sharded state hold local paths, so they are not uploaded. "
                "Set hub_strategy to 'every_save' or 'end', or use FSDP's FULL_STATE_DICT."
            )
        if self.is_world_process_zero():
            name = self.args.hub_model_id or Path(self.args.output_dir).absolute().name
            with hub_errors(name):
                self.hub_model_id = open_repository(name, **self._access(token, private))

    def push_to_hub(
        self,
        commit_message: str | None = "End of training",
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        **kwargs: Any,
    ) -> Any:
        """Save, then upload the model, its processor, its card and the run's settings and logs, in one commit.

        No other file of `output_dir` goes up. The arguments are the stock ones, and `kwargs` are `create_model_card`'s.
        """
        if self.args.save_delta:
            check_has_backbones(self.model.config, public=True)
        if self.hub_model_id is None or private:
            self.init_hf_repo(token, private)
        self.callback_handler.on_push_begin(self.args, self.state, self.control)
        self.save_model(_internal_call=True)  # on every process: a sharded model is gathered
        if not self.is_world_process_zero():
            return None
        kwargs["model_name"] = kwargs.get("model_name") or self.hub_model_id.split("/")[-1]
        kwargs["tags"] = list(dict.fromkeys(listed(kwargs.get("tags")) + listed(self.model.model_tags)))
        self.create_model_card(**kwargs)
        card = Path(self.args.output_dir, CARD_NAME)
        return self._push_saved_model(commit_message, card, blocking, token=token, private=private, revision=revision)

    def _push_saved_model(
        self, message: str | None, card: Path | None = None, blocking: bool = True, **options: Any
    ) -> Any:
        self._finish_current_push()
        upload = Upload(partial(self._gather, Path(self.args.output_dir)), self.model.config, local_card=card)
        return self._send(upload, message, blocking, **options)

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        args, checkpoint = self.args, Path(checkpoint_folder)
        is_busy = self.push_in_progress is not None and not self.push_in_progress.is_done()
        if not self.is_world_process_zero() or args.hub_strategy == "end" or (is_busy and not args.hub_always_push):
            return
        self.callback_handler.on_push_begin(args, self.state, self.control)

        def gather(folder: Path) -> None:
            self._gather(checkpoint, folder)
            if args.hub_strategy in _WITH_CHECKPOINTS:
                name = "last-checkpoint" if args.hub_strategy == "checkpoint" else checkpoint.name
                copy_checkpoint(checkpoint, folder / name, self._saved_processor, args.world_size)

        try:
            upload = Upload(gather)  # a copy, since the checkpoint may be deleted before it has gone up
        except OSError as error:
            logger.warning(f"{checkpoint} was not pushed: it could not be copied to the temporary folder. {error}")
            return
        progress = (
            f"epoch {int(self.state.epoch)}" if args.save_strategy == "epoch" else f"step {self.state.global_step}"
        )
        self._send(upload, f"Training in progress, {progress}", blocking=False)

    def _gather(self, source: Path, folder: Path) -> None:
        copy_model(source, folder, self._saved_processor)
        callbacks = self.callback_handler.callbacks
        write_logs(folder, self.state, any(isinstance(callback, TensorBoardCallback) for callback in callbacks))

    def _send(
        self, upload: Upload, message: str | None, blocking: bool, revision: str | None = None, **access: Any
    ) -> Any:
        options = {"commit_message": message, "revision": revision or self.args.hub_revision, **self._access(**access)}
        if blocking:
            return upload.send(self.hub_model_id, **options)
        job = _background().submit(upload.send, self.hub_model_id, **options)
        job.add_done_callback(_report_failure)
        self.push_in_progress = PushInProgress([job])  # one thread sends them in order, so this one ends last
        return job

    def _access(self, token: str | None = None, private: bool | None = None) -> dict[str, Any]:
        return {
            "token": self.args.hub_token if token is None else token,
            "private": self.args.hub_private_repo if private is None else private,
        }

    @property
    def _saved_processor(self) -> Any:
        """What the stock trainer saves beside the model."""
        if self.processing_class is not None:
            return self.processing_class
        return getattr(self.data_collator, "tokenizer", None)

    @property
    def _shards_checkpoints(self) -> bool:
        if self.is_fsdp_enabled:
            return "FULL_STATE_DICT" not in str(self.accelerator.state.fsdp_plugin.state_dict_type)
        return self.is_deepspeed_enabled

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


@cache
def _background() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1)


def _report_failure(job: Future[Any]) -> None:
    if not job.cancelled() and (error := job.exception()):
        logger.warning(f"A push to the Hub failed. {error}")


def _check_delta(model: Any, args: Any) -> None:
    check_has_backbones(model.config, public=args.push_to_hub)
    model._check_delta(Path(args.output_dir))


def _amend_saved_run(path: Path, staging: Path, before: dict[str, Any] | None, after: dict[str, Any] | None) -> None:
    """Copies of a model get their cards from its saved configuration, so that must change too, if it is this run's."""
    if before != after and path.is_file() and (saved := json.loads(path.read_bytes())).get("training_run", 0) == before:
        text = json.dumps(saved | {"training_run": after}, indent=2, sort_keys=True)
        (staging / path.name).write_text(text + "\n", encoding="utf-8")
