"""Uploading to the Hugging Face Hub: one commit, holding only what was saved for it."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitInfo, HfApi
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HTTPError  # the last is its HTTP library's

from .card import CARD_NAME, is_edited, write_card


def push(
    repo_id: str,
    save: Callable[[Path], Any],
    config: Any = None,
    *,
    commit_message: str | None = None,
    commit_description: str | None = None,
    private: bool | None = None,
    token: bool | str | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    tags: str | Iterable[str] | None = None,
) -> CommitInfo:
    """Upload what `save` writes into an empty folder, with the card of `config` if that is given."""
    api = HfApi(token=token)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save(folder)  # first, so that a model that cannot be saved leaves no empty repository
        with hub_errors(repo_id):
            repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
            if revision is not None and not revision.startswith("refs/pr") and not create_pr:
                api.create_branch(repo_id, branch=revision, exist_ok=True)
            if config is not None:
                write_card(folder, config, repo_id, tags, _card_on_hub(api, repo_id, None if create_pr else revision))
            return api.upload_folder(
                repo_id=repo_id,
                folder_path=folder,
                commit_message=commit_message or "Upload with optimus-hf",
                commit_description=commit_description,
                revision=revision,
                create_pr=create_pr,
            )


def adopt_card(repo_id: str, folder: Path, token: bool | str | None, revision: str | None) -> None:
    """Before `folder` is uploaded as it is, give it the Hub's card, if that would otherwise lose something."""
    with hub_errors(repo_id):
        theirs, ours = _card_on_hub(HfApi(token=token), repo_id, revision), folder / CARD_NAME
    if theirs and (not ours.exists() or (is_edited(theirs) and not is_edited(ours))):
        shutil.copyfile(theirs, ours)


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
