"""Calls to the Hub that end in bounded time, and fail with a message that names the cause."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
from huggingface_hub import constants, errors, utils

from zoo.errors import ZooError
from zoo.store.hub_cache import Missing, Unreachable

Result = TypeVar("Result")
# Releases of huggingface-hub differ in which HTTP package they use; this is always the right one.
httpx: Any = getattr(utils, "httpx")  # noqa: B009
RETRY_SECONDS = (0.5, 2)
LONGEST_WAIT_SECONDS = 3600
TEMPORARY_STATUSES = {408, 429, 500, 502, 503, 504}


def call(subject: str, request: Callable[[], Result], *, patience: int = 1, retry: bool = True) -> Result:
    """Make a request about `subject`, again after a passing fault. `patience` multiplies the Hub's time limit."""
    limit = min(patience * max(constants.HF_HUB_ETAG_TIMEOUT, constants.HF_HUB_DOWNLOAD_TIMEOUT), LONGEST_WAIT_SECONDS)

    def set_time_limit(outgoing: Any) -> None:
        # Many of the client's calls would wait for ever on a server that has hung.
        outgoing.extensions["timeout"] = dict.fromkeys(("connect", "read", "write", "pool"), limit)

    waits = list(RETRY_SECONDS if retry else ())
    while True:
        hooks = huggingface_hub.get_session().event_hooks["request"]
        hooks.append(set_time_limit)
        try:
            return request()
        except errors.HFValidationError as error:
            raise ZooError(f"'{subject}' is not a valid name on the Hub: {error}") from error
        # A failed upload of a large file comes wrapped in a RuntimeError.
        except (httpx.HTTPError, OSError, RuntimeError, ValueError) as error:
            failure, passing = _explain(error, subject)
            if not (passing and waits):
                raise failure from error
        finally:
            hooks.remove(set_time_limit)
        time.sleep(waits.pop(0))


def _explain(error: BaseException, subject: str) -> tuple[ZooError, bool]:
    """The error to raise, and whether trying again at once might help."""
    # The client often wraps the real cause in "check your connection".
    causes = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    for cause in causes:
        if isinstance(cause, errors.OfflineModeIsEnabled):
            return Unreachable(f"{subject} needs the Hub, and HF_HUB_OFFLINE is set. Unset it and try again."), False
        if isinstance(cause, errors.HfHubHTTPError):
            return _explain_status(cause, subject), cause.response.status_code in TEMPORARY_STATUSES
        if isinstance(cause, httpx.TimeoutException):
            return Unreachable(f"The Hub did not answer in time for {subject}. Try again later."), False
        if isinstance(cause, httpx.HTTPError):
            message = f"The connection to the Hub failed for {subject} ({cause}). Check the network and try again."
            return Unreachable(message), not isinstance(cause, httpx.ConnectError)
        if isinstance(cause, OSError) and cause.errno:
            return ZooError(
                f"Could not store {subject}: {cause.strerror}. Put that right, or set HF_HOME elsewhere."
            ), False
    return Unreachable(f"The Hub's answer for {subject} was not usable: {error}"), False


def _explain_status(error: errors.HfHubHTTPError, subject: str) -> ZooError:
    status = error.response.status_code
    if status in TEMPORARY_STATUSES:
        state = "is limiting requests" if status == 429 else "is unavailable"
        return Unreachable(f"The Hub {state} (HTTP {status}) for {subject}. Try again later.")
    if isinstance(error, errors.EntryNotFoundError):
        return Missing(f"{subject} is not on the Hub (HTTP 404): the repository has no such file.")
    if isinstance(error, errors.RevisionNotFoundError):
        return ZooError(f"{subject} is not on the Hub (HTTP 404): the repository has no such version or commit.")
    remedies = {
        401: "It may be private or misspelled. Check the name, and log in with `hf auth login` or set HF_TOKEN.",
        403: "Your token lacks the permission, or the repository's terms must first be accepted on its page.",
        404: "There is no such repository, or your token cannot see it. Check the name.",
    }
    return ZooError(
        f"The Hub refused {subject} (HTTP {status}). {remedies.get(status) or error.server_message or ''}".strip()
    )


def metadata(repository: str, revision: str, name: str) -> huggingface_hub.HfFileMetadata:
    """A file's commit, size and checksum, from one request."""
    return call(
        f"{name} of {repository}@{revision}",
        lambda: huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, name, revision=revision)),
    )


def download(
    repository: str, commit: str, name: str, *, kind: str = "model", again: bool = False, cache: Path | None = None
) -> Path:
    """Stream one file into the standard cache, with a progress bar. Its content is not yet checked."""

    def request() -> Path:
        return Path(
            huggingface_hub.hf_hub_download(
                repository, name, revision=commit, repo_type=kind, force_download=again, cache_dir=cache
            )
        )

    return call(f"{name} of {repository}", request)


def listing(repository: str, revision: str, kind: str = "model") -> Any:
    """The repository at a revision: `sha`, `private`, and `siblings` with each file's size and checksums."""
    api = huggingface_hub.HfApi()
    return call(
        f"{repository}@{revision}",
        lambda: api.repo_info(repository, revision=revision, repo_type=kind, files_metadata=True),
    )
