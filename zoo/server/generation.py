"""Text generation in the format of Hugging Face's text-generation-inference: whole, or as server-sent events."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from zoo.errors import ZooError
from zoo.server.offers import Offer
from zoo.server.replies import json_reply, refusal
from zoo.server.running import require_few_tokens
from zoo.settings import Settings
from zoo.texts import json_text

if TYPE_CHECKING:
    from zoo.families.language_model.model import LanguageModel

Event = dict[str, Any]
SAMPLING = {"temperature", "top_k", "top_p"}


class GenerationParameters(Settings):
    """What is left out has the default of `LanguageModel.generate`."""

    max_new_tokens: Annotated[int, Field(ge=1)] = 60
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = None
    do_sample: Annotated[bool, Field(description="False is greedy, unless temperature, top_k or top_p is set.")] = True
    stop: Annotated[
        list[Annotated[str, Field(min_length=1)]],
        Field(max_length=16, fail_fast=True, description="The text ends with the first of these that is generated."),
    ] = []
    return_full_text: Annotated[bool, Field(description="Put the prompt before the generated text.")] = False
    details: Annotated[bool, Field(description="Add the tokens, and why generation ended.")] = False
    # Clients send these at the values that turn them off.
    best_of: Literal[1] = 1
    decoder_input_details: Literal[False] = False
    watermark: Literal[False] = False

    def sampling(self) -> dict[str, Any]:
        chosen = self.model_dump(include={*SAMPLING, "repetition_penalty", "seed"}, exclude_none=True)
        return chosen if self.do_sample or SAMPLING & chosen.keys() else chosen | {"temperature": 0}


def _events(model: "LanguageModel", prompt: str, given: GenerationParameters) -> Iterator[Event]:
    """An event for each token. Each is held until the next comes, since the last also has the text and the details."""
    # The end of the paragraph, which stands in if the model has nothing to write.
    event: Event = {"index": 0, "token": {"id": 0, "text": "", "logprob": None, "special": True}}
    text, reason = "", "eos_token"
    for index, token in enumerate(model.stream(prompt, given.max_new_tokens, **given.sampling()), start=1):
        if index > 1:
            yield event
        start, text = len(text), text + token.text
        ends = [text.index(stop) + len(stop) for stop in given.stop if stop in text]
        text = text[: min(ends, default=None)]
        event = {
            "index": index,
            "token": {"id": token.id, "text": text[start:], "logprob": token.log_prob, "special": False},
        }
        if ends:
            reason = "stop_sequence"
            break
        if index == given.max_new_tokens:
            reason = "length"
    details = {"finish_reason": reason, "generated_tokens": event["index"], "seed": given.seed}
    event["generated_text"] = prompt + text if given.return_full_text else text
    yield event | {"details": details} if given.details else event


def _whole(model: "LanguageModel", prompts: list[str], given: GenerationParameters) -> Iterator[dict[str, Any]]:
    for prompt in prompts:
        events = list(_events(model, prompt, given))
        result = {"generated_text": events[-1]["generated_text"]}
        if given.details:
            result["details"] = events[-1]["details"] | {"prefill": [], "tokens": [event["token"] for event in events]}
        yield result


async def whole(request: Request, offer: Offer, prompts: list[str], given: GenerationParameters) -> Response:
    require_few_tokens(given.max_new_tokens, len(prompts))
    return json_reply(await offer.ask(request, _whole, prompts, given=given))


def _streamed(
    model: "LanguageModel",
    prompts: list[str],
    given: GenerationParameters,
    send: Callable[[Event], object],
    closed: threading.Event,
) -> list[None]:
    for event in _events(model, prompts[0], given):
        if closed.is_set():
            break
        if "details" in event:
            event["details"]["input_length"] = len(model.tokenizer.encode(prompts[0]))
        send(event)
    return [None]


async def stream(request: Request, offer: Offer, prompts: list[str], given: GenerationParameters) -> Response:
    if len(prompts) > 1:
        raise ZooError("A stream continues one text. Send each in a request of its own.")
    require_few_tokens(given.max_new_tokens, 1)
    loop, closed = asyncio.get_running_loop(), threading.Event()
    events: asyncio.Queue[Event | None] = asyncio.Queue()

    def send(event: Event) -> None:
        loop.call_soon_threadsafe(events.put_nowait, event)

    def finish(done: asyncio.Future[list[Any]]) -> None:
        # Taking the exception keeps asyncio from logging it.
        if not done.cancelled():
            done.exception()
        events.put_nowait(None)

    job = offer.ask(request, _streamed, prompts, given=given, send=send, closed=closed)
    job.add_done_callback(finish)
    # What fails before the first token gets an error status, like any other request.
    if (first := await events.get()) is None:
        await job

    async def lines() -> AsyncIterator[str]:
        event = first
        try:
            while event is not None:
                yield f"data:{json_text(event)}\n\n"
                event = await events.get()
            await job
        except Exception as error:
            yield f"data:{json_text(refusal(error).for_hugging_face())}\n\n"
        finally:
            closed.set()

    return StreamingResponse(lines(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
