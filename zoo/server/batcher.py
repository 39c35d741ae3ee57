"""Dynamic batching: the requests that arrive while a model is busy are answered together, on the model's own thread."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, NamedTuple

from zoo.server import limits
from zoo.server.replies import Refused

# A batch takes no further request beyond these, so that the first in it is not kept waiting.
BATCH_TEXTS, BATCH_CHARACTERS = 256, 32_000
# Only a request that has waited this long is asked whether its client is still there.
PATIENCE_SECONDS = 0.25
# After a batch of several requests, the next waits for more, for at most so many pauses of this length.
PAUSES, PAUSE_SECONDS = 5, 0.001

IsGone = Callable[[], Awaitable[bool]]


class Job(NamedTuple):
    """`work(model, texts, **options)` gives a result for each text. Only equal jobs share a batch."""

    work: Callable[..., Iterable[Any]]
    options: Mapping[str, Any] = {}


@dataclass(eq=False)
class _Waiting:
    job: Job
    texts: list[str]
    characters: int
    since: float
    is_gone: IsGone
    future: asyncio.Future[list[Any]]


class Batcher:
    """One model's queue. `load` gives the model. Unless it `merges`, each request is a batch by itself."""

    def __init__(self, load: Callable[[], object], capacity: int = limits.QUEUE, merges: bool = True) -> None:
        self._load, self._capacity, self._merges = load, capacity, merges
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[_Waiting] = []
        self._characters = 0
        self._draining: asyncio.Task[None] | None = None

    def submit(self, job: Job, texts: list[str], is_gone: IsGone) -> asyncio.Future[list[Any]]:
        characters = sum(map(len, texts))
        if len(self._waiting) >= self._capacity or self._characters + characters > limits.QUEUE_CHARACTERS:
            raise Refused(
                "This model's queue is full. Try again in a moment.",
                HTTPStatus.TOO_MANY_REQUESTS,
                headers={"Retry-After": "1"},
            )
        future = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(job, texts, characters, time.monotonic(), is_gone, future))
        self._characters += characters
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            if not (batch := [each for each in self._take() if await self._is_wanted(each)]):
                continue
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._answer, batch)
            for each, outcome in zip(batch, outcomes, strict=True):
                if each.future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    each.future.set_exception(outcome)
                else:
                    each.future.set_result(outcome)
            if len(batch) > 1:
                await self._gather(len(self._waiting) + len(batch))

    async def _gather(self, expected: int) -> None:
        """Let the clients that were just answered ask again. One large batch is much cheaper than two small ones."""
        for _ in range(PAUSES):
            if len(self._waiting) >= min(expected, BATCH_TEXTS):
                return
            await asyncio.sleep(PAUSE_SECONDS)

    def _take(self) -> list[_Waiting]:
        """The oldest request, and those with the same job that fit beside it."""
        first, *others = self._waiting
        batch, self._waiting = [first], []
        texts, characters = len(first.texts), first.characters
        for each in others:
            fits = texts + len(each.texts) <= BATCH_TEXTS and characters + each.characters <= BATCH_CHARACTERS
            if self._merges and fits and each.job == first.job:
                batch.append(each)
                texts, characters = texts + len(each.texts), characters + each.characters
            else:
                self._waiting.append(each)
        self._characters -= characters
        return batch

    @staticmethod
    async def _is_wanted(each: _Waiting) -> bool:
        if time.monotonic() - each.since > PATIENCE_SECONDS and await each.is_gone() and not each.future.done():
            each.future.set_exception(Refused("The client stopped waiting.", HTTPStatus.REQUEST_TIMEOUT))
        return not each.future.done()

    def _answer(self, batch: list[_Waiting]) -> list[list[Any] | Exception]:
        try:
            model = self._load()
        except Exception as error:
            return [error] * len(batch)
        return _outcomes(model, batch)


def _outcomes(model: object, batch: list[_Waiting]) -> list[list[Any] | Exception]:
    """A batch that fails is halved, until the error stays with the request that caused it."""
    work, options = batch[0].job
    try:
        results = list(work(model, [text for each in batch for text in each.texts], **options))
        remaining = iter(results)
        return [[next(remaining) for _ in each.texts] for each in batch]
    except Exception as error:
        if len(batch) == 1:
            return [error]
    half = len(batch) // 2
    return _outcomes(model, batch[:half]) + _outcomes(model, batch[half:])
