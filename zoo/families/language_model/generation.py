"""Continuing a prompt. Importing this does not import torch.

Sampling has a temperature, top-k (Fan et al. 2018), nucleus sampling (Holtzman et al. 2020), a repetition penalty and
n-gram blocking (Paulus et al. 2018).
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from zoo.batching import END
from zoo.errors import ZooError
from zoo.families.language_model.reading import Reader, Reading, Request
from zoo.numerics import log_softmax
from zoo.texts import require_count

PENALTY_MEMORY = 64
# Dividing by a lower temperature would overflow float32.
COLDEST = 1e-20
# How a token is spaced and capitalised depends on no more than this many before it.
SPELLING_MEMORY = 16
CONTROL_BYTE = re.compile(rb"[\x00-\x1f\x7f]")


class Token(NamedTuple):
    """One step of `LanguageModel.stream`."""

    id: int
    """Its number in the vocabulary."""
    text: str
    """What it adds. A character that takes several tokens comes with the last of them."""
    log_prob: float
    """The natural log of its probability under the model, before the temperature and any penalty."""


@dataclass(frozen=True)
class Sampling:
    """How a token is drawn from the logits. `LanguageModel.generate` explains the fields."""

    temperature: float = 0.6
    top_k: int | None = None
    top_p: float = 0.9
    repetition_penalty: float = 1.5
    no_repeat_ngram: int = 4

    def __post_init__(self) -> None:
        if self.top_k is not None:
            require_count("top_k", self.top_k, 1)
        require_count("no_repeat_ngram", self.no_repeat_ngram, 0)
        for name, low, high in (("temperature", 0, 100), ("top_p", 0, 1), ("repetition_penalty", 1, 1000)):
            value = getattr(self, name)
            if not isinstance(value, Real) or not low <= float(value) <= high:
                raise ZooError(f"'{name}' must be a number from {low} to {high}, not {value!r}.")

    def choose(self, logits: np.ndarray, random: np.random.Generator) -> int:
        best = int(logits.argmax())
        if self.temperature == 0 or logits[best] == -np.inf:
            return best
        likely, scale = logits, math.log2(math.e) / max(self.temperature, COLDEST)
        if self.top_k is not None and self.top_k < len(logits):
            likely = np.partition(logits, -self.top_k)[-self.top_k :]
        odds = likely - logits[best]
        odds *= scale
        total = float(np.exp2(odds, out=odds).sum())
        # The tokens under this bound have less than 1 - top_p between them, so only the others need sorting. That is
        # several times quicker for the values alone than for their order.
        ordered = likely[(odds >= min(1, (1 - self.top_p) * total / len(odds))).nonzero()]
        ordered.sort()
        ordered = ordered[::-1].copy()
        mass = np.add.accumulate(np.exp2((ordered - ordered[0]) * scale).astype(float))
        last = min(int(mass.searchsorted(self.top_p * total)), len(mass) - 1)
        if not (rank := mass.searchsorted(random.random() * mass[last])):
            return best
        return int((logits == ordered[rank]).nonzero()[0][np.count_nonzero(ordered[:rank] == ordered[rank])])


class Generator(Reader):
    """Continues a prompt, one token at a time with the LSTM's state kept."""

    @cached_property
    def _unprintable(self) -> np.ndarray:
        controls = [index for index, piece in enumerate(self.tokenizer.pieces) if CONTROL_BYTE.search(piece)]
        return np.array(controls + self.tokenizer.unprintable, np.int64)

    def generate(self, prompt: str, max_tokens: int, min_tokens: int, sampling: Sampling, seed: int | None) -> str:
        return self.finish(self.writing(prompt, max_tokens, min_tokens, sampling, seed))

    def stream(
        self, prompt: str, max_tokens: int, min_tokens: int, sampling: Sampling, seed: int | None
    ) -> Iterator[Token]:
        drawn: list[Token] = []
        writing = self.writing(prompt, max_tokens, min_tokens, sampling, seed, drawn)
        with suppress(StopIteration):
            request = next(writing)
            while True:
                request = writing.send(self.read(*request))
                yield from drawn
                drawn.clear()
        yield from drawn

    def writing(
        self,
        prompt: str,
        max_tokens: int,
        min_tokens: int,
        sampling: Sampling,
        seed: int | None,
        drawn: list[Token] | None = None,
    ) -> Reading[str]:
        """The continuation. Each token is also added to `drawn`, if that is given."""
        random, ids = np.random.default_rng(seed), self.context(prompt)
        new_word = not prompt or prompt[-1].isspace()
        state, texts = None, list[str]()
        if max_tokens and not new_word and ids[-1] != END:
            # It has a generator of its own, so a prompt that ends between pieces draws what it would without healing.
            state, finished = yield from self._finish_piece(prompt, ids, sampling, random.spawn(1)[0])
            if finished:
                texts.append(finished.text)
                if drawn is not None:
                    drawn.append(finished)
        blocker, written = _NGramBlocker(sampling.no_repeat_ngram, ids), self._ending(ids)
        after_space = new_word
        for count in range(len(texts), max_tokens):
            scores, state = yield Request(ids if state is None else ids[-1:], state)
            logits = scores.copy()
            logits[self._unprintable] = -np.inf
            if new_word and not count:
                logits[~self.starts_word] = -np.inf
            # Dividing the odds, not the logit, is the same whatever constant the logits carry.
            logits[np.fromiter(ids[-PENALTY_MEMORY:], np.intp)] -= math.log(sampling.repetition_penalty)
            if banned := blocker.banned(ids):
                logits[banned] = -np.inf
            logits[END] = -np.inf if count < min_tokens else scores[END]
            # If nothing is allowed, it chooses the first token, which is END.
            if (token := sampling.choose(logits, random)) == END:
                break
            ids.append(token)
            text = self.tokenizer.decode([*written, token])[len(self.tokenizer.decode(written)) :]
            written = [*written[-SPELLING_MEMORY:], token]
            if after_space:
                text = text.lstrip(" ")
                after_space = not text
            texts.append(text)
            if drawn is not None:
                drawn.append(Token(token, text, float(log_softmax(scores)[token])))
        return "".join(texts)

    def _finish_piece(
        self, prompt: str, ids: list[int], sampling: Sampling, random: np.random.Generator
    ) -> Reading[tuple[Any, Token | None]]:
        """Draw the piece that the prompt ends in, and end `ids` with it.

        Returns the state before that piece, and the piece if it adds to the prompt.
        """
        head, covers = yield from self.healing(prompt, ids)
        covers = [cover for cover in covers if not CONTROL_BYTE.search(cover.added)]
        cover = covers[sampling.choose(np.array([cover.log_probability for cover in covers]), random)]
        ids[head:] = [*cover.path, cover.token]
        return cover.state, Token(cover.token, cover.added.decode(), cover.log_probability) if cover.added else None

    def _ending(self, context: list[int]) -> list[int]:
        """Enough of the last paragraph to decide how the continuation is spaced, since all of it may be huge."""
        paragraph = itertools.takewhile(lambda token: token != END, reversed(context))
        visible = (token for token in paragraph if self.tokenizer.pieces[token])
        return list(itertools.islice(visible, SPELLING_MEMORY))[::-1]


class _NGramBlocker:
    """Finds the tokens that would complete an n-gram for the second time.

    Generated n-grams are indexed. The prompt is scanned instead, since an index of a long one would take gigabytes.
    """

    def __init__(self, size: int, prompt: list[int]) -> None:
        self._size, self._prompt = size, np.array(prompt, np.int32)
        self._in_prompt = set(prompt)
        self._indexed = max(0, len(prompt) - size + 1)
        self._followers: dict[tuple[int, ...], set[int]] = defaultdict(set)

    def banned(self, ids: list[int]) -> list[int]:
        """`ids` are the prompt and what has been generated since."""
        if not self._size or len(ids) < self._size:
            return []
        for start in range(self._indexed, len(ids) - self._size + 1):
            end = start + self._size - 1
            self._followers[tuple(ids[start:end])].add(ids[end])
        self._indexed = len(ids) - self._size + 1
        head = ids[self._indexed :]
        banned = list(self._followers.get(tuple(head), ()))
        return banned + self._followers_in_prompt(head) if self._in_prompt.issuperset(head) else banned

    def _followers_in_prompt(self, head: list[int]) -> list[int]:
        followers = self._prompt[len(head) :]
        matches = np.ones(len(followers), bool)
        for offset, token in enumerate(head):
            matches &= self._prompt[offset : offset + len(followers)] == token
            if not matches.any():
                break
        return list(map(int, np.unique(followers[matches])))
