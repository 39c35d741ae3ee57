"""The FastAPI application, and its OpenAPI document."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, NoReturn

from fastapi import FastAPI, Request
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException

import zoo
from zoo.registry import REGISTRY
from zoo.server import browsing, inference, perspective
from zoo.server.guard import KEY_VARIABLE, Guard
from zoo.server.offers import Offer
from zoo.server.replies import Refused
from zoo.server.running import RunRequest, options_schema
from zoo.server.toxicity import ToxicityModels

SCHEMAS = "#/components/schemas/"


class ZooApp(FastAPI):
    def __init__(self, offers: dict[str, Offer], host: str, key: str | None) -> None:
        super().__init__(
            routes=[route for module in (inference, perspective, browsing) for route in module.routes.routes],
            # FastAPI's own pages of documentation load their scripts from a CDN.
            docs_url=None,
            redoc_url=None,
            redirect_slashes=False,
            # It would record addresses, with their keys, and exceptions, which may quote texts.
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
            exception_handlers={HTTPException: _no_route},
        )
        self.state.offers, self.state.toxicity = offers, ToxicityModels(list(offers.values()))
        self.add_middleware(Guard, host=host, key=key)

    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            document = get_openapi(title="zoo", version=zoo.__version__, routes=self.routes)
            self.openapi_schema = _with_components(document)
        return self.openapi_schema


async def _no_route(request: Request, error: HTTPException) -> NoReturn:
    raise Refused(
        f"{error.detail}. /openapi.json lists the addresses and their methods, and /models the models' names.",
        HTTPStatus(error.status_code),
        headers=error.headers,
    )


class Error(BaseModel):
    """The cause and the remedy. Perspective's routes give its own form of error."""

    error: str
    error_type: str


def _with_components(document: dict[str, Any]) -> dict[str, Any]:
    """The routes read their own bodies, so FastAPI knows neither those nor the errors."""
    options = list(dict.fromkeys(options_schema(row.task, row.run_options) for row in REGISTRY))
    parameters: dict[type[BaseModel], Sequence[type[BaseModel]]] = {
        RunRequest: options,
        inference.InferenceRequest: [*(each.parameters for each in inference.PIPELINES.values()), *options],
    }
    models: list[type[BaseModel]] = [*parameters, *parameters[inference.InferenceRequest]]
    models += [perspective.AnalyzeCommentRequest, Error]
    _, found = models_json_schema([(model, "validation") for model in models], ref_template=SCHEMAS + "{model}")
    for body, choices in parameters.items():
        references = [{"$ref": SCHEMAS + choice.__name__} for choice in choices]
        found["$defs"][body.__name__]["properties"]["parameters"] = {"anyOf": references}
    refused = {"description": "Refused", "content": {"application/json": {"schema": {"$ref": SCHEMAS + "Error"}}}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            if path.startswith("/models"):
                operation["responses"]["default"] = refused
    key = {"type": "http", "scheme": "bearer", "description": f"Needed if the server was started with {KEY_VARIABLE}."}
    components = {"schemas": found["$defs"], "securitySchemes": {"key": key}}
    return document | {"components": components, "security": [{}, {"key": []}]}
