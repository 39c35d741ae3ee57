"""What can be read without running a model: the health check, the list of models, their cards, and the page."""

from dataclasses import asdict
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response

from zoo.artifacts.manifest import CARD, CURVE
from zoo.server import limits
from zoo.server.offers import Offer, find, offered
from zoo.server.replies import Refused, json_reply

PAGE = Path(__file__).parent / "page"
# Windows takes these from its registry, where .js may be plain text, which a browser then refuses to run.
MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".png": "image/png",
    ".svg": "image/svg+xml",
}
JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}

routes = APIRouter(tags=["models"])


def _described(offer: Offer) -> dict[str, Any]:
    settings = offer.manifest.settings.items()
    options = [each for each in offer.manifest.model_type.run_options if each.needs is None or each.needs in settings]
    return asdict(offer.info) | {
        "hub_task": offer.hub_task,
        "summary": offer.summary,
        "options": [{"name": each.name, "type": JSON_TYPES[each.kind], "help": each.help} for each in options],
        "source": offer.source,
        "loaded": offer.model is not None,
        "unavailable": offer.unavailable(),
    }


def _file(path: Path | None) -> Response:
    if path is None:
        raise Refused("There is no such file.", HTTPStatus.NOT_FOUND)
    return Response(path.read_bytes(), media_type=MEDIA_TYPES[path.suffix])


@routes.head("/health", include_in_schema=False)
@routes.get("/health")
async def health() -> Response:
    """Answers while the server runs. It needs no key."""
    return json_reply({"status": "ok"})


@routes.get("/models")
def list_models(request: Request) -> Response:
    """The models on offer, and the limits on a request. It loads none of them."""
    stated = {
        "body_bytes": limits.BODY_BYTES,
        "texts": limits.TEXTS,
        "characters": limits.CHARACTERS,
        "tokens": limits.TOKENS,
        "queue": limits.QUEUE,
    }
    return json_reply({"models": list(map(_described, offered(request).values())), "limits": stated})


@routes.get("/models/{name}")
def describe_model(request: Request, name: str) -> Response:
    """A model's facts, with its card as Markdown and as HTML."""
    from zoo.server.card_html import card_html

    offer = find(request, name)
    card = path.read_text(encoding="utf-8-sig", errors="replace") if (path := offer.card_file(CARD)) else None
    curve = f"models/{offer.name}/curve.png" if offer.card_file(CURVE) else None
    return json_reply(_described(offer) | {"card": card, "card_html": card and card_html(card), "curve": curve})


@routes.get("/models/{name}/curve.png", response_class=Response, responses={200: {"content": {"image/png": {}}}})
def training_curve(request: Request, name: str) -> Response:
    """The plot of loss and learning rate from the model's card."""
    return _file(find(request, name).card_file(CURVE))


@routes.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
def front_page() -> Response:
    return page_file("index.html")


@routes.get("/page/{name}", include_in_schema=False)
def page_file(name: str) -> Response:
    return _file(next((path for path in PAGE.glob("*") if path.name == name and path.suffix in MEDIA_TYPES), None))
