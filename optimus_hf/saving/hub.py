"""Uploading to the Hugging Face Hub: one commit, holding only what was saved for it. Every push goes through here."""

import json
import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HTTPError  # the last is its HTTP library's
from transformers.utils import CONFIG_NAME
from transformers.utils.hub import create_and_tag_model_card

from .atomic import STAGING, file_names
from .folders import check_finite, save_model
from .local_paths import remove_local_paths, without_local_paths
from .parts import ADAPTER_CONFIG_NAME, CARD_NAME, CLASSIFIER_TYPE, check_replaceable, kind_of, superseded
from .sources import check_has_backbones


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
        self._local_card = local_card
        self._scratch = TemporaryDirectory()
        self._folder = Path(self._scratch.name, STAGING)  # the commit is what makes it all or nothing
        try:
            self._folder.mkdir()
            save(self._folder)
            check_finite(self._folder)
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
            base = None if create_pr else revision
            present = api.list_repo_files(repo_id, revision=base)
            if ADAPTER_CONFIG_NAME in present and (self._folder / CONFIG_NAME).is_file():
                check_replaceable(repo_id, "a peft adapter", "a model")
            if CONFIG_NAME in present:
                self._check_kind(api, repo_id, base)
            if self._config is not None:
                self._write_card(api, repo_id, base)
            names = file_names(self._folder)
            deletions = [CommitOperationDelete(name) for name in _superseded_anywhere(present, names)]
            return api.create_commit(
                repo_id,
                [*deletions, *(CommitOperationAdd(name, self._folder / name) for name in names)],
                commit_message=commit_message or "Upload with optimus-hf",
                commit_description=commit_description,
                revision=revision,
                create_pr=create_pr,
            )

    def _check_kind(self, api: HfApi, repo_id: str, revision: str | None) -> None:
        theirs = Path(api.hf_hub_download(repo_id, CONFIG_NAME, revision=revision))
        try:
            found = kind_of({**json.loads(theirs.read_bytes())})
        except (ValueError, TypeError):  # pushing again repairs it, and the history keeps what was there
            return
        ours = self._folder / CONFIG_NAME
        check_replaceable(repo_id, found, kind_of(json.loads(ours.read_bytes())) if ours.is_file() else None)

    def _write_card(self, api: HfApi, repo_id: str, revision: str | None) -> None:
        on_hub = _card_on_hub(api, repo_id, revision)
        if self._config.model_type == CLASSIFIER_TYPE:  # ours describes a VAE
            if on_hub is None or self._tags:
                create_and_tag_model_card(repo_id, self._tags, token=api.token).save(self._folder / CARD_NAME)
        else:
            self._config._write_card(self._folder, repo_id, self._local_card, tags=self._tags, earlier=on_hub)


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


def push_model(
    repo_id: str,
    model: Any,
    processor: Any,
    *,
    delta: bool,
    quantize: bool,
    add: Callable[[Path], None] | None = None,
    **options: Any,
) -> CommitInfo:
    """Upload what `save_model` writes."""
    if delta:
        check_has_backbones(model.config, public=True)
    save = partial(save_model, model=model, processor=processor, add=add, delta=delta, quantize=quantize)
    return push(repo_id, save, model.config, **options)


def listed(value: Any) -> list[str]:
    """None, one or several values of a metadata field, each on one line."""
    values = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
    return [" ".join(str(each).split()) for each in values if each is not None]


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


def _superseded_anywhere(present: list[str], written: list[str]) -> list[str]:
    """The files that an upload leaves stale, at the top of the repository and in each checkpoint that it holds."""

    def under(prefix: str, names: list[str]) -> list[str]:
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    prefixes = {"", *(name.removesuffix(CONFIG_NAME) for name in written if posixpath.basename(name) == CONFIG_NAME)}
    return sorted(top + name for top in prefixes for name in superseded(under(top, present), under(top, written)))


def _card_on_hub(api: HfApi, repo_id: str, revision: str | None) -> Path | None:
    try:
        return Path(api.hf_hub_download(repo_id, CARD_NAME, revision=revision))
    except EntryNotFoundError as error:
        if isinstance(error, FileNotFoundError):  # the Hub did not answer, so there may be a card to keep
            raise
        return None
