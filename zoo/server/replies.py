"""JSON replies, and errors in the form that each protocol's clients read."""

import traceback
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from starlette.responses import Response

from zoo.errors import ZooError
from zoo.progress import report
from zoo.texts import json_text

PERSPECTIVE_PATHS = ("/v1alpha1/", "/$discovery/")
# The `error_type` by which Hugging Face's client chooses its exception, and the `status` of Google's APIs.
ERROR_NAMES = {
    HTTPStatus.UNAUTHORIZED: ("unauthorized", "UNAUTHENTICATED"),
    HTTPStatus.FORBIDDEN: ("forbidden", "PERMISSION_DENIED"),
    HTTPStatus.NOT_FOUND: ("not_found", "NOT_FOUND"),
    HTTPStatus.TOO_MANY_REQUESTS: ("overloaded", "RESOURCE_EXHAUSTED"),
    HTTPStatus.INTERNAL_SERVER_ERROR: ("internal", "INTERNAL"),
    HTTPStatus.SERVICE_UNAVAILABLE: ("unavailable", "UNAVAILABLE"),
}
INVALID = ("validation", "INVALID_ARGUMENT")


class Refused(ZooError):
    """A request that gets an error. `detail` is what Perspective's clients branch on."""

    def __init__(
        self,
        message: str,
        status: HTTPStatus = HTTPStatus.BAD_REQUEST,
        *,
        headers: Mapping[str, str] | None = None,
        detail: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.headers, self.detail = status, headers, detail or {"errorType": "INVALID_REQUEST"}

    def for_hugging_face(self) -> dict[str, Any]:
        return {"error": str(self), "error_type": ERROR_NAMES.get(self.status, INVALID)[0]}

    def for_perspective(self) -> dict[str, Any]:
        name = ERROR_NAMES.get(self.status, INVALID)[1]
        details = [] if self.status in ERROR_NAMES else [self.detail]
        return {"error": {"code": int(self.status), "message": str(self), "status": name, "details": details}}

    def reply(self, path: str) -> Response:
        content = self.for_perspective() if path.startswith(PERSPECTIVE_PATHS) else self.for_hugging_face()
        return json_reply(content, self.status, self.headers)


def too_large(message: str) -> Refused:
    return Refused(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


def refusal(error: Exception) -> Refused:
    """What the client is told. An unexpected error is logged without its message, which may quote a text."""
    if isinstance(error, ZooError):
        return error if isinstance(error, Refused) else Refused(str(error))
    report(f"A request failed with {type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}")
    return Refused("The server failed. Its log says where.", HTTPStatus.INTERNAL_SERVER_ERROR)


def json_reply(content: object, status: int = HTTPStatus.OK, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json_text(content), status, headers, "application/json")
