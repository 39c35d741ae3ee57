"""Scores for candidate texts that are fair to length.

Every token lowers a text's log probability, so that alone prefers the candidate that leaves a word out. Here each token
earns a reward, like the word insertion bonus of speech recognition: a fraction of its cost under a unigram model, as in
the syntactic log-odds ratio (SLOR; Pauls and Klein 2012). A word that only repeats the one before it earns nothing.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import regex

from zoo.batching import END, Limits, padded_groups
from zoo.data.tokenizers import SubwordTokenizer
from zoo.families.language_model.reading import LINE_BREAKS, UNSPACED, Reader, Run, State
from zoo.numerics import log_softmax, log_softmax_at, softmax
from zoo.texts import chunks

# Chosen on Malay validation text, where a lower weight lets dropped words pass and a higher one lets wrong words in.
# It is a fraction of the model's own costs, so it serves any language and tokenizer.
UNIGRAM_WEIGHT = 0.8
# A candidate need not be a whole paragraph. Stopping after any word counts this much, against 1 for a paragraph's end.
UNFINISHED = 0.05
# A repeat that the model finds this likely is reduplication, as in Chinese or Vietnamese.
EXPECTED = math.log(0.05)
# A word scores no higher than its first piece, or than this. Else a link or "!!!!!!" would gain with every piece.
RECOVERY = -1.0
SAMPLES, SAMPLE_TOKENS, SMOOTHING = 32, 32, 0.1
BATCH_LIMITS, POSITIONS_AT_ONCE = Limits(padding=200, rows=64), 512
# A word or phrase that is said again at once. A hyphen makes it reduplication, as in kanak-kanak.
REPEAT = regex.compile(
    r"(?i)(?<![\w-])(\w\S{0,40}?(?: \S{1,40}?){0,3}?)(?P<again>(?:\p{P}{0,3} \p{P}{0,3}\1(?![\w-]))++)"
    rf"|(\p{{Han}}|{UNSPACED.pattern}{{2,12}}?)(?P<again>\3++)"
)
# No space is put after the first kind of character, or before the second. Chinese and Japanese take none at all.
CJK = r"\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\uff01-\uff65"
OPENING = regex.compile(rf"""(?r)[\p{{Ps}}{CJK}]|\w[-/]|(?<!\S)["'\p{{Pi}}]""")
CLOSING = regex.compile(rf"[\p{{Pe}}\p{{Pf}}{CJK},.;:!?%\u060c\u061f\u0964]")


class Ranker:
    """Scores candidates to follow a context."""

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
        # Unknown words and the bytes of unknown characters have frequencies that say nothing of what they stand for.
        rewards[[text == "\ufffd" for text in self._reader.texts]] = 0
        rewards[[END, *self._reader.tokenizer.unprintable]] = 0
        return rewards

    def scores(self, candidates: Sequence[str], context: str) -> Iterator[float]:
        """The context is read once. Its last word is scored with each candidate, which may change how that is split."""
        ids = self._reader.context(context)
        start, tail = self._reader.tail(ids)
        state = self._reader.read(ids[: start - 1])[1] if start > 1 else None
        for chunk in chunks(candidates):
            texts = [[ids[start - 1], *self._encode(ids[start:], tail, context, text)] for text in chunk]
            for text, found in zip(texts, self._log_probabilities(texts, state), strict=True):
                yield self._score(text[1:], found[:-1]) + float(found[-1])

    def _score(self, ids: list[int], log_probabilities: np.ndarray) -> float:
        gains = log_probabilities + self._rewards[ids] * self._is_new(ids, log_probabilities)
        words = np.union1d([0], np.flatnonzero(self._reader.starts_word[ids] | self._reader.unspaced[ids]))
        return float(np.minimum(np.add.reduceat(gains, words), np.maximum(gains[words], RECOVERY)).sum())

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

    def _is_new(self, ids: list[int], log_probabilities: np.ndarray) -> np.ndarray:
        """Whether each token is outside any repeat."""
        pieces = [self._reader.tokenizer.pieces[token] for token in ids]
        spelled = b"".join(pieces)
        # For each byte, and then for each piece, the character in which it begins.
        characters = np.cumsum(np.frombuffer(spelled + b" ", np.uint8) & 0xC0 != 0x80) - 1
        starts, new = characters[np.cumsum([0, *map(len, pieces)])[:-1]], np.ones(len(ids), bool)
        for repeat in REPEAT.finditer(spelled.decode()):
            first, end = np.searchsorted(starts, repeat.span("again"))
            if log_probabilities[first:end].sum() < EXPECTED:
                new[first:end] = False
        return new

    def _log_probabilities(self, texts: Sequence[list[int]], before: State | None) -> list[np.ndarray]:
        """For each text, those of its ids after the first, and then that of its stopping there."""
        found, stops = [np.zeros(0)] * len(texts), np.where(self._reader.continues_word, 0, UNFINISHED)
        stops[END] = 1
        for rows, ids, lengths in padded_groups([[*text, END] for text in texts], BATCH_LIMITS):
            state = before and [part.repeat(len(rows), axis=1) for part in before]
            size, windows = POSITIONS_AT_ONCE // len(rows), []
            for start in range(0, ids.shape[1] - 1, size):
                places = np.arange(start, min(start + size, ids.shape[1] - 1))
                logits, _, state = self._run(ids[:, places], state)
                chosen = log_softmax_at(logits, ids[:, places + 1])
                last = places == lengths[:, None] - 2
                chosen[last] = np.log(np.exp(log_softmax(logits[last]), dtype=float) @ stops)
                windows.append(chosen)
            for row, values, length in zip(rows, np.concatenate(windows, axis=1, dtype=float), lengths, strict=True):
                found[row] = values[: length - 1]
        return found


def _needs_space(context: str, candidate: str) -> bool:
    if context[-1].isspace() or candidate[0].isspace():
        return True
    if UNSPACED.match(context[-1]) and UNSPACED.match(candidate):
        return False
    return not (OPENING.match(context[-2:]) or CLOSING.match(candidate))
