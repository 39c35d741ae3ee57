"""The Perspective API's comments:analyze, with a discovery document from which Google's clients build themselves."""

import itertools
import math
import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from zoo.server import limits
from zoo.server.bodies import documented_body, read_object
from zoo.server.replies import Refused, json_reply
from zoo.server.toxicity import Scores, ToxicityModels, language_code
from zoo.settings import parse

VERSION = "v1alpha1"
ANALYZE = f"{VERSION}/comments:analyze"
# What follows a sentence's last mark, or a line break. Chinese and Japanese have no space there.
SENTENCE_END = re.compile(r"(?<=[.!?…؟।])[\"'”’»)\]]*+\s++|(?<=[。！？])(?![。！？])[」』”）]*+\s*+|\n\s*+")

routes = APIRouter(tags=["Perspective"])


class Message(BaseModel):
    """Like Google's JSON, it takes keys in camelCase or snake_case, and "true" for true. Other keys are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, allow_inf_nan=False, defer_build=True)


class TextEntry(Message):
    text: str | None = None


class AttributeParameters(Message):
    score_type: Literal["PROBABILITY", "SCORE_TYPE_UNSPECIFIED"] | None = None
    score_threshold: Annotated[float | None, Field(description="Scores under this are left out.")] = None


class AnalyzeCommentRequest(Message):
    comment: TextEntry | None = None
    requested_attributes: dict[str, AttributeParameters | None] | None = None
    languages: Annotated[
        Annotated[list[Annotated[str, Field(max_length=35)]], Field(max_length=32, fail_fast=True)] | None,
        Field(description="ISO 639-1 codes. Without any, the language is detected."),
    ] = None
    span_annotations: Annotated[bool | None, Field(description="Also score each sentence.")] = None
    client_token: Annotated[str | None, Field(description="Echoed in the reply.")] = None


def _sentences(text: str) -> list[str]:
    """Parts that join to give the text. Neighbours are joined if there would be more than a request may hold."""
    first, last = len(text) - len(text.lstrip()), len(text.rstrip())
    ends = [found.end() for found in SENTENCE_END.finditer(text) if first < found.end() < last]
    step = math.ceil((len(ends) + 1) / limits.TEXTS)
    cuts = dict.fromkeys([0, *ends[step - 1 :: step], len(text)])
    return [text[start:end] for start, end in itertools.pairwise(cuts)]


def _attribute_scores(name: str, least: float, whole: Scores, parts: list[tuple[str, Scores]]) -> dict[str, Any]:
    spans, end = [], 0
    for part, scores in parts:
        # Perspective counts UTF-16 code units, as JavaScript and Java do.
        begin, end = end, end + len(part.encode("utf-16-le")) // 2
        if name in scores and scores[name] >= least:
            spans.append({"begin": begin, "end": end, "score": {"value": scores[name], "type": "PROBABILITY"}})
    found: dict[str, Any] = {"spanScores": spans} if spans else {}
    if whole[name] >= least:
        found["summaryScore"] = {"value": whole[name], "type": "PROBABILITY"}
    return found


def _checked_text(body: AnalyzeCommentRequest) -> str:
    text = (body.comment.text if body.comment else None) or ""
    if not text.strip():
        raise Refused("Comment must be non-empty. Give it as comment.text.", detail={"errorType": "COMMENT_EMPTY"})
    if len(text.encode()) > limits.COMMENT_BYTES:
        message = f"The comment is over the limit of {limits.COMMENT_BYTES:,} bytes. Split it."
        raise Refused(message, detail={"errorType": "COMMENT_TOO_LONG"})
    return text


def _thresholds(body: AnalyzeCommentRequest, models: ToxicityModels) -> dict[str, float]:
    if not body.requested_attributes:
        message = 'No attribute was requested. Add "requestedAttributes": {"TOXICITY": {}}.'
        raise Refused(message, detail={"errorType": "NO_REQUESTED_ATTRIBUTES"})
    if unknown := [name for name in body.requested_attributes if name not in models.attributes]:
        raise Refused(
            f"Unknown requested attribute: {unknown[0]}. Choose from: {', '.join(sorted(models.attributes))}."
        )
    return {name: (given and given.score_threshold) or 0.0 for name, given in body.requested_attributes.items()}


@routes.post(f"/{ANALYZE}", openapi_extra=documented_body(AnalyzeCommentRequest))
async def analyze_comment(request: Request) -> Response:
    """Score a comment as Perspective's clients expect. The scores are those of zoo's models, and not Perspective's."""
    body = parse(AnalyzeCommentRequest, await read_object(request), "The request")
    models: ToxicityModels = request.app.state.toxicity
    text, thresholds = _checked_text(body), _thresholds(body, models)
    stated = list(dict.fromkeys(filter(None, map(language_code, body.languages or ()))))
    parts = _sentences(text) if body.span_annotations else [text]
    texts = [text, *parts] if len(parts) > 1 else parts
    language, scores = await models.score(request, texts, list(thresholds), stated)
    scored = list(zip(parts, scores[-len(parts) :], strict=True))
    reply: dict[str, Any] = {
        "attributeScores": {
            name: _attribute_scores(name, least, scores[0], scored) for name, least in thresholds.items()
        },
        "languages": body.languages if language in stated else [language],
    }
    if language not in stated:
        reply["detectedLanguages"] = [language]
    if body.client_token is not None:
        reply["clientToken"] = body.client_token
    return json_reply(reply)


@routes.get("/$discovery/rest")
async def discovery_document(request: Request) -> Response:
    """Tells `googleapiclient.discovery.build` to send its requests to this server."""
    root = str(request.base_url)
    analyze: dict[str, Any] = {
        "id": "commentanalyzer.comments.analyze",
        "description": analyze_comment.__doc__,
        "httpMethod": "POST",
        "path": ANALYZE,
        "flatPath": ANALYZE,
        "parameters": {},
        "parameterOrder": [],
        "request": {"$ref": "AnalyzeCommentRequest"},
        "response": {"$ref": "AnalyzeCommentResponse"},
    }
    schemas = {name: {"id": name, "type": "object"} for name in ("AnalyzeCommentRequest", "AnalyzeCommentResponse")}
    return json_reply(
        {
            "kind": "discovery#restDescription",
            "discoveryVersion": "v1",
            "protocol": "rest",
            "id": f"commentanalyzer:{VERSION}",
            "name": "commentanalyzer",
            "version": VERSION,
            "title": "zoo's comment analyzer",
            "rootUrl": root,
            "baseUrl": root,
            "servicePath": "",
            "basePath": "",
            "parameters": {name: {"type": "string", "location": "query"} for name in ("key", "alt", "quotaUser")},
            "schemas": schemas,
            "resources": {"comments": {"methods": {"analyze": analyze}}},
        }
    )
