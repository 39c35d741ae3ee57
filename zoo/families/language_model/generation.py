"""Continuing a prompt. Importing this does not import torch.

Sampling has a temperature, top-k (Fan et al. 2018), nucleus sampling (Holtzman et al. 2020), a repetition penalty and
n-gram blocking (Paulus et al. 2018).
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from zoo.batching import END
from zoo.errors import ZooError
from zoo.families.language_model.reading import Reader
from zoo.numerics import log_softmax
from zoo.texts import require_count

PENALTY_MEMORY = 64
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
        if self.temperature == 0:
            return int(logits.argmax())
        # Sorting the values alone is several times quicker than finding their order.
        ordered = np.sort(logits)[::-1][: self.top_k]
        mass = np.cumsum(np.exp((ordered - ordered[0]) / self.temperature))
        kept = mass[: np.searchsorted(mass, self.top_p * mass[-1]) + 1]
        rank = np.searchsorted(kept, random.random() * kept[-1])
        return int(np.flatnonzero(logits == ordered[rank])[(ordered[:rank] == ordered[rank]).sum()])


class Generator(Reader):
    """Continues a prompt, one token at a time with the LSTM's state kept."""

    @cached_property
    def _unprintable(self) -> list[int]:
        controls = [index for index, piece in enumerate(self.tokenizer.pieces) if CONTROL_BYTE.search(piece)]
        return controls + self.tokenizer.unprintable

    def generate(self, prompt: str, max_tokens: int, min_tokens: int, sampling: Sampling, seed: int | None) -> str:
        return "".join(token.text for token in self.stream(prompt, max_tokens, min_tokens, sampling, seed))

    def stream(
        self, prompt: str, max_tokens: int, min_tokens: int, sampling: Sampling, seed: int | None
    ) -> Iterator[Token]:
        random, ids = np.random.default_rng(seed), self.context(prompt)
        new_word = not prompt or prompt[-1].isspace()
        state, first = None, 0
        if max_tokens and not new_word and ids[-1] != END:
            # It has a generator of its own, so a prompt that ends between pieces draws what it would without healing.
            state, finished = self._finish_piece(prompt, ids, sampling, random.spawn(1)[0])
            if finished:
                first = 1
                yield finished
        blocker, written = _NGramBlocker(sampling.no_repeat_ngram, ids), self._ending(ids)
        after_space = new_word
        for count in range(first, max_tokens):
            scores, state = self.read(ids if state is None else ids[-1:], state)
            logits = scores.astype(np.float64)
            logits[self._unprintable] = -np.inf
            if new_word and not count:
                logits[~self.starts_word & (np.arange(len(logits)) != END)] = -np.inf
            if count < min_tokens:
                logits[END] = -np.inf
            # Dividing the odds, not the logit, is the same whatever constant the logits carry.
            logits[[token for token in ids[-PENALTY_MEMORY:] if token != END]] -= math.log(sampling.repetition_penalty)
            logits[blocker.banned(ids)] = -np.inf
            token = sampling.choose(logits, random) if np.isfinite(logits).any() else END
            if token == END:
                break
            ids.append(token)
            text = self.tokenizer.decode([*written, token])[len(self.tokenizer.decode(written)) :]
            written = [*written[-SPELLING_MEMORY:], token]
            if after_space:
                text = text.lstrip(" ")
                after_space = not text
            yield Token(token, text, float(log_softmax(scores)[token]))

    def _finish_piece(
        self, prompt: str, ids: list[int], sampling: Sampling, random: np.random.Generator
    ) -> tuple[Any, Token | None]:
        """Draw the piece that the prompt ends in, and end `ids` with it.

        Returns the state before that piece, and the piece if it adds to the prompt.
        """
        head, covers = self.heal(prompt, ids)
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
        self._indexed = max(0, len(prompt) - size + 1)
        self._followers: dict[tuple[int, ...], set[int]] = defaultdict(set)

    def banned(self, ids: list[int]) -> list[int]:
        """`ids` are the prompt and what has been generated since."""
        if not self._size or len(ids) < self._size:
            return []
        for start in range(self._indexed, len(ids) - self._size + 1):
            *head, last = ids[start : start + self._size]
            self._followers[tuple(head)].add(last)
        self._indexed = len(ids) - self._size + 1
        head = ids[self._indexed :]
        return list((self._followers[tuple(head)] | self._followers_in_prompt(head)) - {END})

    def _followers_in_prompt(self, head: list[int]) -> set[int]:
        followers = self._prompt[len(head) :]
        matches = np.ones(len(followers), bool)
        for offset, token in enumerate(head):
            matches &= self._prompt[offset : offset + len(followers)] == token
            if not matches.any():
                break
        return set(np.unique(followers[matches]).tolist())
