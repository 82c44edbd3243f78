"""Uploading to the Hugging Face Hub: one commit, holding only what was saved for it. Every push goes through here."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitInfo, CommitOperationAdd, HfApi
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HTTPError  # the last is its HTTP library's
from transformers import PreTrainedModel
from transformers.utils.hub import create_and_tag_model_card

from .card import CARD_NAME, is_model_card, listed, write_card, write_shared_card
from .local_paths import remove_local_paths, without_local_paths
from .sources import CLASSIFIER_TYPE


class Upload:
    """What `save` writes into an empty folder, less local paths. It can be sent once, and from another thread.

    Args:
        config: the model to write a card for. Without it, the repository's card is left alone.
        tags: more tags for that card.
        local_card: a saved copy's card, whose edits go up too. A file that this package did not write is ignored.
    """

    def __init__(
        self,
        save: Callable[[Path], Any],
        config: Any = None,
        tags: str | Iterable[str] | None = None,
        local_card: Path | None = None,
    ) -> None:
        self._config, self._tags = deepcopy(config), listed(tags)
        if getattr(config, "training_run", None):
            self._config.training_run = without_local_paths(config.training_run)
        self._local_card = local_card if local_card and is_model_card(local_card) else None
        self._scratch = TemporaryDirectory()
        self._folder = Path(self._scratch.name)
        try:
            save(self._folder)
            remove_local_paths(self._folder)
        except BaseException:
            self._scratch.cleanup()
            raise

    def send(
        self,
        repo_id: str,
        *,
        commit_message: str | None = None,
        commit_description: str | None = None,
        private: bool | None = None,
        token: bool | str | None = None,
        revision: str | None = None,
        create_pr: bool = False,
    ) -> CommitInfo:
        api = HfApi(token=token)
        with self._scratch, hub_errors(repo_id):
            repo_id = open_repository(repo_id, private, token)
            if revision is not None and not revision.startswith("refs/pr") and not create_pr:
                api.create_branch(repo_id, branch=revision, exist_ok=True)
            if self._config is not None:
                self._write_card(api, repo_id, None if create_pr else revision)
            files = sorted(filter(Path.is_file, self._folder.rglob("*")))
            return api.create_commit(
                repo_id,
                [CommitOperationAdd(path.relative_to(self._folder).as_posix(), path) for path in files],
                commit_message=commit_message or "Upload with optimus-hf",
                commit_description=commit_description,
                revision=revision,
                create_pr=create_pr,
            )

    def _write_card(self, api: HfApi, repo_id: str, revision: str | None) -> None:
        on_hub = _card_on_hub(api, repo_id, revision)
        if self._config.model_type == CLASSIFIER_TYPE:  # ours describes a VAE
            if on_hub is None or self._tags:
                create_and_tag_model_card(repo_id, self._tags, token=api.token).save(self._folder / CARD_NAME)
        elif self._local_card:
            write_shared_card(self._folder, self._config, repo_id, self._tags, on_hub, self._local_card)
        else:
            write_card(self._folder, self._config, repo_id, self._tags, on_hub)


def push(
    repo_id: str,
    save: Callable[[Path], Any],
    config: Any = None,
    *,
    tags: str | Iterable[str] | None = None,
    **options: Any,
) -> CommitInfo:
    """Upload at once. Saving comes first, so that a model that cannot be saved leaves no empty repository."""
    return Upload(save, config, tags).send(repo_id, **options)


class HubMixin:
    """Sends transformers' two ways of pushing a model, a configuration or a processor through `push`."""

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:
        """transformers' `save_pretrained`. With `push_to_hub=True`, it also uploads what it saved, and nothing else."""
        save = super().save_pretrained  # type: ignore[misc]
        given = signature(save).bind(save_directory, *args, **kwargs).arguments
        if not given.pop("push_to_hub", False):
            return save(save_directory, *args, **kwargs)
        del given["save_directory"]
        options = given.pop("kwargs", {})
        if "token" in given:
            options["token"] = given.pop("token")

        def write(folder: str | os.PathLike[str]) -> Any:  # saving empties the state_dict that it is given
            return save(folder, **{name: copy(value) for name, value in given.items()})

        saved = write(save_directory)
        if given.get("is_main_process", True) and os.environ.get("RANK", "0") == "0":
            self._push(options.pop("repo_id", None) or Path(save_directory).absolute().name, write, options)
        return saved

    def push_to_hub(self, repo_id: str, *, max_shard_size: int | str | None = "50GB", **options: Any) -> Any:
        """Upload what `save_pretrained` writes, in one commit. Only a model brings a card.

        `options` are as in transformers (`private`, `token`, …).
        """
        sharding = {"max_shard_size": max_shard_size} if isinstance(self, PreTrainedModel) else {}
        return self._push(repo_id, lambda folder: self.save_pretrained(folder, **sharding), options)

    def _push(self, repo_id: str, save: Callable[[Path], Any], options: dict[str, Any]) -> CommitInfo:
        tags = listed(getattr(self, "model_tags", None)) + listed(options.pop("tags", None))
        return push(repo_id, save, getattr(self, "config", None), tags=tags, **options)


def open_repository(repo_id: str, private: bool | None, token: bool | str | None) -> str:
    """The full id of a repository, which is created if it does not exist."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
    if private and not api.repo_info(repo_id).private:  # the Hub applies `private` to a new repository only
        raise ValueError(
            f"{repo_id} exists and is public, and a private repository was asked for. Nothing was uploaded. Make it "
            "private in its settings on the Hub, or choose another id."
        )
    return repo_id


@contextmanager
def hub_errors(repo_id: str | None) -> Iterator[None]:
    """A failed connection becomes an `OSError`, as a refusal is already, and both say what to check."""
    remedy = "Check the connection and the id, and run `hf auth login` with a token that can write."
    try:
        yield
    except HfHubHTTPError as error:
        error.append_to_message(f"\n{remedy}")
        raise
    except HTTPError as error:
        raise ConnectionError(f"The Hub could not be reached to push {repo_id}. {remedy} ({error})") from error


def _card_on_hub(api: HfApi, repo_id: str, revision: str | None) -> Path | None:
    try:
        return Path(api.hf_hub_download(repo_id, CARD_NAME, revision=revision))
    except EntryNotFoundError as error:
        if isinstance(error, FileNotFoundError):  # the Hub did not answer, so there may be a card to keep
            raise
        return None
