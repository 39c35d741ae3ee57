"""Reading a request's JSON, within the limits on its size."""

import asyncio
import json
from http import HTTPStatus
from typing import Any, NoReturn

from starlette.requests import ClientDisconnect, Request

from zoo.server import limits
from zoo.server.replies import Refused, too_large
from zoo.texts import whole_characters

# Each unknown key is described in the error, which would take long for thousands of them.
MAX_KEYS, MAX_KEY_CHARACTERS = 64, 100


async def read_object(request: Request) -> dict[str, Any]:
    """The body as JSON, whatever its Content-Type says: `curl -d` and many bots send another."""
    body = await _read(request)
    try:
        value = json.loads(body, parse_constant=_refuse_constant, object_hook=_bounded)
        value = json.loads(whole_characters(json.dumps(value, ensure_ascii=False)))
    except json.JSONDecodeError as error:
        raise Refused(f"The body is not JSON. {error.msg}: line {error.lineno}, column {error.colno}.") from None
    except UnicodeError:
        raise Refused("The body is not UTF-8. Send JSON in that encoding, without compression.") from None
    except ValueError:
        raise Refused("The body has a number with too many digits.") from None
    except RecursionError:
        raise Refused("The body's JSON is nested too deeply.") from None
    if not isinstance(value, dict):
        raise Refused("The body must be a JSON object, in braces. /openapi.json lists its keys.")
    return value


def documented_body(schema: type) -> dict[str, Any]:
    """What OpenAPI should say of a route that reads its body with `read_object`."""
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema.__name__}"}}}
    return {"requestBody": {"required": True, "content": content}}


async def _read(request: Request) -> bytearray:
    _require_small(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(limits.ARRIVAL_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _require_small(len(body))
    except (TimeoutError, ClientDisconnect):
        raise Refused(
            f"The whole body did not arrive within {limits.ARRIVAL_SECONDS} seconds. Send the request again.",
            HTTPStatus.REQUEST_TIMEOUT,
            headers={"Connection": "close"},
        ) from None
    return body


def _require_small(size: int) -> None:
    if size > limits.BODY_BYTES:
        raise too_large(f"The body is over the limit of {limits.BODY_BYTES:,} bytes. Send fewer texts at a time.")


def _refuse_constant(name: str) -> NoReturn:
    raise Refused(f"The body is not JSON, which has no {name}. Send null for a missing value.")


def _bounded(value: dict[str, Any]) -> dict[str, Any]:
    if len(value) > MAX_KEYS or any(len(key) > MAX_KEY_CHARACTERS for key in value):
        raise Refused(f"A JSON object may have {MAX_KEYS} keys, of up to {MAX_KEY_CHARACTERS} characters each.")
    return value
