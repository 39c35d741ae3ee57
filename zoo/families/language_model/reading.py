"""How a network reads a prompt, with token healing where the prompt ends. Importing this does not import torch.

A prompt that stops inside a piece, as "Terima ka" stops inside " kasih", is split as no training text ever was. Token
healing backs up, and asks the network for each piece that could cover the prompt's last characters.
"""

import bisect
import itertools
import math
import re
from collections.abc import Callable, Generator
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import regex

from zoo.batching import END
from zoo.data.tokenizers import Tokenizer, WordTokenizer
from zoo.numerics import log_softmax
from zoo.texts import chunks

# Each layer's hidden state and then its cell, as [1, batch, width].
State = list[np.ndarray]
# From some ids of one text and the state before them, or None: the logits after them, and the state to go on from.
Step = Callable[[list[int], Any], tuple[np.ndarray, Any]]
# The same for ids [batch, time]: the logits after each, the last layer's states, and the state to go on from.
Run = Callable[[np.ndarray, State | None], tuple[np.ndarray, np.ndarray, State]]

PROMPT_WINDOW = 512
LINE_BREAKS = re.compile(r"[\r\n]+")
# Scripts written without spaces, in which each piece counts as a word.
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
LETTER = rf"[\w--{UNSPACED.pattern}]"
# It is matched backwards from the end of a text.
LAST_WORD = regex.compile(rf"(?rV1)(?:{LETTER}+(?:[-'\u2019]{LETTER}+)*[-'\u2019]?)?")
CONTINUES_WORD = regex.compile(rf"(?V1){LETTER}|[-'\u2019\ufffd]")
# SentencePiece's longest piece has 16 characters, so text further back than this is split the same whatever follows.
TAIL_CHARACTERS = 32
LONGEST_WORD = 100
# A way to split the prompt's end is dropped when it is this much less likely than another, in nats.
NEGLIGIBLE = math.log(200)


class Request(NamedTuple):
    """The arguments of `Reader.read`."""

    ids: list[int]
    state: Any = None


Result = TypeVar("Result")
Reply = tuple[np.ndarray, Any]
# Work on one text, as a coroutine that yields what it needs read. So the same code runs alone and in a batch.
Reading = Generator[Request, Reply, Result]


class Cover(NamedTuple):
    """A piece that holds the end of a prompt: `typed` is its part of the prompt, and `added` is the rest of it.

    Its probability is given the prompt. `path` are the ids from the healed prompt's head up to the piece, and `state`
    is the network's after them.
    """

    log_probability: float
    token: int
    typed: bytes
    added: bytes
    path: tuple[int, ...]
    state: Any


class Healed(NamedTuple):
    """The ways to go on from the first `head` ids of a prompt. The first of `covers` is the tokenizer's own."""

    head: int
    covers: list[Cover]


class Reader:
    """A network with its tokenizer, and what each piece means for the words of a text."""

    def __init__(self, step: Step, tokenizer: Tokenizer, window: int = PROMPT_WINDOW) -> None:
        self._step, self.tokenizer, self._window = step, tokenizer, window

    @cached_property
    def texts(self) -> list[str]:
        """Each piece as text. A lone byte of a character is U+FFFD."""
        return [piece.decode(errors="replace") for piece in self.tokenizer.pieces]

    @cached_property
    def starts_word(self) -> np.ndarray:
        return np.array([piece.startswith(b" ") for piece in self.tokenizer.pieces])

    @cached_property
    def continues_word(self) -> np.ndarray:
        """Pieces that would make the word before them longer."""
        return np.array([bool(CONTINUES_WORD.match(text)) for text in self.texts])

    @cached_property
    def unspaced(self) -> np.ndarray:
        """Pieces that begin with a letter of a script without spaces."""
        return np.array([bool(UNSPACED.match(text)) for text in self.texts])

    @cached_property
    def _alphabetical(self) -> list[int]:
        return sorted(range(self.tokenizer.size), key=self.tokenizer.pieces.__getitem__)

    def context(self, prompt: str) -> list[int]:
        """A prompt as the network saw text in training: each line is a paragraph, with no space at its end."""
        ids = []
        for line in LINE_BREAKS.split(prompt):
            ids.append(END)
            ids += self.tokenizer.encode(line.rstrip())
        return ids

    def read(self, ids: list[int], state: Any = None) -> Reply:
        for window in chunks(ids, self._window):
            logits, state = self._step(window, state)
        return logits, state

    def finish(self, reading: Reading[Result]) -> Result:
        try:
            request = next(reading)
            while True:
                request = reading.send(self.read(*request))
        except StopIteration as stop:
            result: Result = stop.value
        return result

    def tail(self, ids: list[int]) -> tuple[int, str]:
        """Where the last ids begin that more text could split differently, and their text."""
        start, tail = len(ids), b""
        while ids[start - 1] != END and not tail.startswith(b" "):
            if len(tail.decode(errors="ignore")) >= TAIL_CHARACTERS and not _is_inside_character(tail):
                break
            start -= 1
            tail = self.tokenizer.pieces[ids[start]] + tail
        return start, tail.decode()

    def heal(self, prompt: str, ids: list[int]) -> Healed:
        """`ids` are the `context` of a prompt whose last line is not blank. It reads all of them that it keeps."""
        return self.finish(self.healing(prompt, ids))

    def healing(self, prompt: str, ids: list[int]) -> Reading[Healed]:
        start, splits = self._splits(prompt, ids)
        own = tuple(ids[start:-1])
        shared = len(list(itertools.takewhile(lambda tokens: len(set(tokens)) == 1, zip(own, *splits, strict=False))))
        logits, state = yield Request(ids[: start + shared])
        # For each path from there: its log probability, those of the next token, and the state.
        reached = {own[:shared]: (0.0, log_softmax(logits), state)}

        def reach(path: tuple[int, ...], floor: float) -> Reading[bool]:
            for length in range(shared, len(path)):
                if path[: length + 1] not in reached:
                    total, following, state = reached[path[:length]]
                    if (total := total + float(following[path[length]])) < floor:
                        return False
                    logits, state = yield Request([path[length]], state)
                    reached[path[: length + 1]] = total, log_softmax(logits), state
            return True

        yield from reach(own, -math.inf)
        best = reached[own][0] + float(reached[own][1][ids[-1]])
        if ids[-1] in self.tokenizer.unprintable:
            # The unknown word stands for at least as many words as the model knows, and only one of them was typed.
            best -= math.log(self.tokenizer.size)
        found = [(own, self.tokenizer.pieces[ids[-1]], [ids[-1]], np.array([best]))]
        for path, typed in splits.items():
            if (tokens := self._longer_pieces(typed)) and (yield from reach(path, best - NEGLIGIBLE)):
                scores = reached[path][0] + reached[path][1][tokens].astype(float)
                found.append((path, typed, tokens, scores))
                best = max(best, scores.max())
        total, pieces = np.logaddexp.reduce(np.concatenate([each[-1] for each in found])), self.tokenizer.pieces
        covers = [
            Cover(score, token, typed, pieces[token][len(typed) :], path[shared:], reached[path][2])
            for path, typed, tokens, scores in found
            for token, score in zip(tokens, (scores - total).tolist(), strict=True)
        ]
        return Healed(start + shared, covers)

    def _splits(self, prompt: str, ids: list[int]) -> tuple[int, dict[tuple[int, ...], bytes]]:
        """An index of `ids`, and each path from there that leaves the start of a longer piece, with that start."""
        tokenizer, ending = self.tokenizer, prompt.rstrip()[-LONGEST_WORD:]
        if isinstance(tokenizer, WordTokenizer):
            # Its last word may be unknown or lower-cased, and a hyphen at its end is a token of its own.
            typed = last_word(ending)
            words = tokenizer.words(typed) if typed else tokenizer.words(ending)[-1:]
            words = [word for word in words if word != tokenizer.CAPITALS]
            return len(ids) - max(1, len(words)), {(): f" {''.join(words)}".encode()} if words else {}
        start, tail = self.tail(ids)
        cuts = (cut for cut in range(len(tail)) if self._longer_pieces(tail[cut:].encode()))
        return start, {tuple(tokenizer.encode_part(tail[:cut])): tail[cut:].encode() for cut in cuts}

    def _longer_pieces(self, start: bytes) -> list[int]:
        order, key = self._alphabetical, self.tokenizer.pieces.__getitem__
        # No text in UTF-8 has the byte FF.
        return order[bisect.bisect_right(order, start, key=key) : bisect.bisect_left(order, start + b"\xff", key=key)]


def last_word(text: str) -> str:
    """The word that the text ends in, finished or not. There is none after a space, or in a script without spaces."""
    found = LAST_WORD.match(text[-LONGEST_WORD:])
    assert found is not None
    return str(found[0])


def _is_inside_character(text: bytes) -> bool:
    return 0x80 <= text[0] < 0xC0
