"""transformers' methods for saving and pushing a model, a configuration or a processor, sent through this package's."""

import os
from collections.abc import Callable
from copy import copy
from inspect import signature
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo
from transformers import PreTrainedConfig, PreTrainedModel

from .atomic import finish_save
from .folders import saving_in
from .hub import listed, push
from .stub import is_the_packages, write_stub


class SavingMixin:
    """Goes before the class of transformers among the bases."""

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        """transformers' `save_pretrained`, all or nothing. `push_to_hub=True` uploads what it saved, and no more."""
        save = super().save_pretrained  # type: ignore[misc]
        given = signature(save).bind(save_directory, *args, **kwargs).arguments
        del given["save_directory"]
        pushes, options = given.pop("push_to_hub", False), given.pop("kwargs", {})
        if "token" in given:
            options["token"] = given.pop("token")

        def write(folder: str | os.PathLike[str]) -> Any:  # saving empties the state_dict that it is given
            if not isinstance(self, PreTrainedModel):  # whose configuration comes here too
                write_stub(self, Path(folder))
            return save(folder, **{name: copy(value) for name, value in given.items()}, **({} if pushes else options))

        folder = Path(save_directory)
        if given.get("distributed_checkpoint"):
            raise ValueError("distributed_checkpoint cannot be saved all or nothing. Leave it out.")
        if isinstance(self, PreTrainedModel) and not self.should_save_on_this_rank(given.get("is_main_process", True)):
            return write(folder)  # it writes nothing, but may hold a share of the weights
        config = self if isinstance(self, PreTrainedConfig) else getattr(self, "config", None)
        with saving_in(folder, config) as staging:
            saved = write(staging)
        if pushes and os.environ.get("RANK", "0") == "0":
            self._push(options.pop("repo_id", None) or folder.absolute().name, write, options)
        return saved and [str(folder / Path(file).relative_to(staging)) for file in saved]  # a processor lists files

    @classmethod
    def register_for_auto_class(cls, *args: Any, **kwargs: Any) -> None:
        """For a class of your own. Opening the stub calls it too, and would have saves copy this package's source."""
        if not is_the_packages(cls):
            super().register_for_auto_class(*args, **kwargs)  # type: ignore[misc]

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        """Upload what `save_pretrained` writes, in one commit. Only a model brings a card.

        `options` are as in transformers (`private`, `token`, …).
        """
        return self._upload(repo_id, {}, **options)

    def _upload(self, repo_id: str, storage: dict[str, Any], max_shard_size: Any = "50GB", **options: Any) -> Any:
        storage |= {"max_shard_size": max_shard_size} if isinstance(self, PreTrainedModel) else {}
        return self._push(repo_id, lambda folder: self.save_pretrained(folder, **storage), options)

    def _push(self, repo_id: str, save: Callable[[Path], Any], options: dict[str, Any]) -> CommitInfo:
        tags = listed(getattr(self, "model_tags", None)) + listed(options.pop("tags", None))
        return push(repo_id, save, getattr(self, "config", None), tags=tags, **options)


class ConfigSavingMixin(SavingMixin):
    """For a configuration, which every Auto class builds before it reads the rest of a folder."""

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        """transformers' `from_dict`."""
        finish_save(kwargs.get("name_or_path"))
        return super().from_dict(config_dict, **kwargs)  # type: ignore[misc]
