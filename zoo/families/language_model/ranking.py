"""Scores for candidate texts that are fair to length."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import regex

from zoo.batching import END, Limits, padded_groups
from zoo.data.tokenizers import SubwordTokenizer
from zoo.families.language_model.reading import LINE_BREAKS, UNSPACED, Reader, Run, State
from zoo.numerics import log_softmax, softmax
from zoo.texts import chunks

UNIGRAM_WEIGHT = 0.65
UNFINISHED = math.exp(-3)
SAMPLES, SAMPLE_TOKENS, SMOOTHING = 32, 32, 0.1
BATCH_LIMITS, POSITIONS_AT_ONCE = Limits(padding=200, rows=64), 512
# A word or phrase that is said again at once. A hyphen makes it reduplication, as in kanak-kanak.
REPEAT = regex.compile(
    r"(?i)(?<![\w-])(\w\S{0,40}?(?: \S{1,40}?){0,3}?)(?P<again>(?:\p{P}{0,3} \p{P}{0,3}\1(?![\w-]))++)"
    rf"|(\p{{Han}}|{UNSPACED.pattern}{{2,12}}?)(?P<again>\3++)"
)
# No space is put after the first kind of character, or before the second.
OPENING = regex.compile(r"""(?r)[\p{Ps}\p{Pi}\u3000-\u303f\uff00-\uff65]|\w[-/]|(?<!\S)["']""")
CLOSING = regex.compile(r"[\p{Pe}\p{Pf}\u3000-\u303f\uff00-\uff65,.;:!?%\u060c\u061f\u0964]")


class Ranker:
    def __init__(self, reader: Reader, run: Run) -> None:
        self._reader, self._run = reader, run

    @cached_property
    def _rewards(self) -> np.ndarray:
        """Each token's reward, from its frequency in text that the model writes. So a model needs no counts saved."""
        random, size = np.random.default_rng(0), self._reader.tokenizer.size
        ids, state, total = np.full((SAMPLES, 1), END), None, np.zeros(size)
        for _ in range(SAMPLE_TOKENS):
            logits, _, state = self._run(ids, state)
            probabilities = softmax(logits[:, 0])
            total += probabilities.sum(axis=0)
            # Unlike a draw from the cumulative sum, this one is not tipped by rounding, so an export draws the same.
            noise = random.standard_exponential(probabilities.shape, np.float32) + 1e-30
            ids = (probabilities / noise).argmax(axis=1, keepdims=True)
        rewards: np.ndarray = -UNIGRAM_WEIGHT * np.log((1 - SMOOTHING) * total / total.sum() + SMOOTHING / size)
        # A word that the model does not know must not gain by being common.
        rewards[[END, *self._reader.tokenizer.unprintable]] = 0
        return rewards

    def scores(self, candidates: Sequence[str], context: str) -> Iterator[float]:
        """The context is read once. Its last word is scored with each candidate, which may change how that is split."""
        ids = self._reader.context(context)
        start, tail = self._reader.tail(ids)
        state = self._reader.read(ids[: start - 1])[1] if start > 1 else None
        for chunk in chunks(candidates):
            texts = [[ids[start - 1], *self._encode(ids[start:], tail, context, text)] for text in chunk]
            yield from (self._log_probabilities(texts, state) + [self._reward(text[1:]) for text in texts]).tolist()

    def _encode(self, tail_ids: list[int], tail: str, context: str, candidate: str) -> list[int]:
        tokenizer = self._reader.tokenizer
        ids = self._reader.context(candidate.strip())[1:]
        if not ids:
            # A blank candidate says that the paragraph ends here.
            return [*tail_ids, END]
        if not tail_ids or not isinstance(tokenizer, SubwordTokenizer) or _needs_space(context, candidate):
            return tail_ids + ids
        line = LINE_BREAKS.split(candidate, maxsplit=1)[0].rstrip()
        return tokenizer.encode_part(tail + line) + ids[len(tokenizer.encode(line)) :]

    def _reward(self, ids: list[int]) -> float:
        pieces = [self._reader.tokenizer.pieces[token] for token in ids]
        text = b"".join(pieces).decode()
        # The character in which each piece ends.
        characters = np.cumsum(np.frombuffer(b" " + text.encode(), np.uint8) & 0xC0 != 0x80) - 2
        ends = characters[np.cumsum([len(piece) for piece in pieces], dtype=int)]
        new = np.ones(len(text) + 1, bool)
        for repeat in REPEAT.finditer(text):
            new[slice(*repeat.span("again"))] = False
        return float(self._rewards[ids] @ new[ends])

    def _log_probabilities(self, texts: Sequence[list[int]], before: State | None) -> np.ndarray:
        """Of each text's ids after the first, and then of its stopping there."""
        totals, stops = np.zeros(len(texts)), np.where(self._reader.continues_word, 0, UNFINISHED)
        stops[END] = 1
        for rows, ids, lengths in padded_groups([[*text, END] for text in texts], BATCH_LIMITS):
            state = before and [part.repeat(len(rows), axis=1) for part in before]
            size = POSITIONS_AT_ONCE // len(rows)
            for start in range(0, ids.shape[1] - 1, size):
                places = np.arange(start, min(start + size, ids.shape[1] - 1))
                logits, _, state = self._run(ids[:, places], state)
                following = log_softmax(logits)
                chosen = np.take_along_axis(following, ids[:, places + 1, None], axis=2)[:, :, 0]
                last = places == lengths[:, None] - 2
                chosen[last] = np.log(np.exp(following[last], dtype=float) @ stops)
                totals[rows] += (chosen * (places < lengths[:, None] - 1)).sum(axis=1, dtype=float)
        return totals


def _needs_space(context: str, candidate: str) -> bool:
    if context[-1].isspace() or candidate[0].isspace():
        return True
    if UNSPACED.match(context[-1]) and UNSPACED.match(candidate):
        return False
    return not (OPENING.match(context[-2:]) or CLOSING.match(candidate))
