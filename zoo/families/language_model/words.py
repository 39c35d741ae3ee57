"""The likeliest whole words: those that come next, and those that finish what is being typed.

A word's probability is that of its pieces, times that of a word boundary after them. Words are found by best-first
search over pieces, a batch at a time.
"""

import heapq
import math
from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np
import regex

from zoo.batching import END
from zoo.families.language_model.reading import LONGEST_WORD, UNSPACED, Cover, Reader, Run, State, last_word
from zoo.numerics import log_softmax, softmax
from zoo.texts import normalize

Words = list[tuple[str, float]]
# A final apostrophe is part of such words as the Maltese ta'.
WORD = regex.compile(r"\w+(?:[-'\u2019]\w+)*['\u2019]?")
WORD_START = regex.compile(r"(?:\w+(?:[-'\u2019]\w+)*[-'\u2019]?)?")
# A step takes hardly longer for this many rows than for four, since it is bound by reading the weights.
MIN_ROWS, MAX_ROWS = 16, 256
PREFIXES_PER_WORD, EXPANSIONS_PER_WORD = 8, 40
# `next_words` finishes the prompt's last word when it is less likely than this to be whole.
UNFINISHED = 0.01
# To keep up with typing, `complete` reads only so many tokens, and soon follows only the prefixes that are likely.
TYPING_TOKENS, FULL_STEPS, LIKELY = 24, 2, 0.02


class Prefix(NamedTuple):
    """The start of a word, whose last `token` is still to be read from a `row` of `state`."""

    probability: float
    text: str
    token: int
    state: State
    row: int = 0


class Start(NamedTuple):
    """What a search begins with: prefixes, and words that need no further step."""

    prefixes: list[Prefix]
    words: Counter[str]


class WordSearch:
    def __init__(self, reader: Reader, run: Run) -> None:
        self._reader, self._run = reader, run

    @cached_property
    def _unspaced(self) -> np.ndarray:
        return np.array([bool(UNSPACED.match(text)) for text in self._reader.texts])

    def next_words(self, prompt: str, count: int) -> Words:
        ids = self._reader.context(prompt)
        if ids[-1] == END:
            return self._search(self._new_word(prompt, *self._reader.read(ids), count), count)
        covers = self._reader.heal(prompt, ids).covers
        logits, state = self._reader.read(ids[-1:], covers[0].state)
        if UNSPACED.match(prompt[-1]):
            return self._search(self._unspaced_text(covers, logits, state, count, attached=False), count)
        if typed := last_word(prompt):
            ends = np.exp(covers[0].log_probability + log_softmax(logits))[~self._reader.continues_word].sum()
            if ends < UNFINISHED and (words := self._search(self._typed_word(typed, covers), count)):
                return words
        return self._search(self._new_word(prompt, logits, state, count), count)

    def complete(self, prompt: str, count: int) -> Words:
        typed = last_word(prompt)
        if len(typed) == LONGEST_WORD:
            return []
        # The model has read accents as composed characters, however a keyboard sends them.
        prompt = normalize("NFC", prompt[-TYPING_TOKENS * LONGEST_WORD :])
        ids = self._reader.context(prompt)
        ids = ids[-TYPING_TOKENS:] if len(ids) <= TYPING_TOKENS else [END, *ids[self._window_start(ids) :]]
        if not typed and not UNSPACED.match(prompt[-1:]):
            return self._search(self._new_word(prompt, *self._reader.read(ids), count), count, hurried=True)
        covers = self._reader.heal(prompt, ids).covers
        if typed:
            return self._search(self._typed_word(typed, covers), count, hurried=True)
        start = self._unspaced_text(covers, *self._reader.read(ids[-1:], covers[0].state), count, attached=True)
        typed = _likeliest_start(prompt, covers)
        return [(typed + text, probability) for text, probability in self._search(start, count, hurried=True)]

    def _window_start(self, ids: list[int]) -> int:
        return min(len(ids) - TYPING_TOKENS, self._reader.tail(ids)[0])

    def _new_word(self, prompt: str, logits: np.ndarray, state: State, count: int) -> Start:
        allowed = self._reader.starts_word | self._unspaced
        if prompt[-1:].strip() and not last_word(prompt):
            # As after an opening bracket, the word may follow with no space.
            allowed = allowed | self._reader.continues_word
        return self._extended([""], softmax(logits)[None] * allowed, state, count)

    def _typed_word(self, typed: str, covers: list[Cover]) -> Start:
        # A tokenizer of whole words may know them only in lower case.
        shouted = not self._reader.tokenizer.lossless and len(typed) > 1 and typed.isupper()
        prefixes = []
        for cover in covers:
            added = cover.added.decode(errors="replace")
            text = typed + (added.upper() if shouted else added)
            if cover.token not in self._reader.tokenizer.unprintable and WORD_START.fullmatch(text):
                prefixes.append(Prefix(math.exp(cover.log_probability), text, cover.token, cover.state))
        return Start(prefixes, Counter())

    def _unspaced_text(
        self, covers: list[Cover], logits: np.ndarray, state: State, count: int, attached: bool
    ) -> Start:
        """What may be appended: the rest of the last piece, or the next. With `attached`, nothing after a space."""
        reader = self._reader
        allowed = self._unspaced if attached else self._unspaced | reader.starts_word | reader.continues_word
        if not reader.tokenizer.lossless:
            allowed = reader.starts_word
        probabilities = np.exp(covers[0].log_probability + log_softmax(logits)) * allowed
        start = self._extended([""], probabilities[None], state, count)
        for cover in covers:
            if WORD.fullmatch(added := cover.added.decode(errors="replace")):
                start.words[added] += math.exp(cover.log_probability)  # type: ignore[assignment]
        return start

    def _extended(self, texts: list[str], probabilities: np.ndarray, state: State, count: int) -> Start:
        """The likeliest ways to add a piece to the texts, given `probabilities` [texts, vocabulary]."""
        places = np.flatnonzero(probabilities > 0)
        values, most = probabilities.ravel()[places], max(count * PREFIXES_PER_WORD, 2 * MIN_ROWS)
        if len(places) > most:
            places = places[np.argpartition(values, -most)[-most:]]
        found = Start([], Counter())
        for place in places.tolist():
            row, token = divmod(place, probabilities.shape[1])
            text, probability = (texts[row] + self._reader.texts[token]).removeprefix(" "), probabilities[row, token]
            if UNSPACED.search(text) and WORD.fullmatch(text):
                found.words[text] += float(probability)  # type: ignore[assignment]
            elif WORD_START.fullmatch(text):
                found.prefixes.append(Prefix(float(probability), text, token, state, row))
        return found

    def _search(self, start: Start, count: int, hurried: bool = False) -> Words:
        """A prefix is at least as likely as any word that begins with it, so the search ends when none can compete."""
        (prefixes, words), continues = start, self._reader.continues_word
        rows, ends = min(max(count, MIN_ROWS), MAX_ROWS), (~continues).astype(np.float32)

        def floor(steps: int) -> float:
            if len(words) < count:
                return 0.0
            return max(heapq.nlargest(count, words.values())[-1], LIKELY if hurried and steps >= FULL_STEPS else 0.0)

        for steps in range(max(count, MIN_ROWS) * EXPANSIONS_PER_WORD // rows):
            least = floor(steps)
            prefixes = sorted(
                (each for each in prefixes if each.probability > least), key=lambda each: -each.probability
            )
            batch, prefixes = prefixes[:rows], prefixes[rows : count * PREFIXES_PER_WORD + rows]
            if not batch:
                break
            before = zip(*([part[:, each.row] for part in each.state] for each in batch), strict=True)
            logits, _, state = self._run(
                np.array([[each.token] for each in batch]), [np.stack(parts, axis=1) for parts in before]
            )
            probabilities = softmax(logits[:, 0]) * np.array([[each.probability] for each in batch])
            for each, following in zip(batch, probabilities, strict=True):
                if WORD.fullmatch(each.text):
                    # Another spelling of the same word in pieces is one that the tokenizer never makes.
                    words[each.text] = max(words[each.text], float(following @ ends))  # type: ignore[assignment]
                following *= continues if each.text else ~self._reader.starts_word
            probabilities[probabilities <= floor(steps + 1)] = 0
            found = self._extended([each.text for each in batch], probabilities, state, count)
            prefixes += found.prefixes
            words |= found.words
        return list(words.most_common(count))


def _likeliest_start(prompt: str, covers: list[Cover]) -> str:
    """In a script without spaces, the end of the prompt that most likely begins its last piece."""
    mass: dict[int, float] = Counter()  # type: ignore[assignment]
    for cover in covers:
        mass[max(1, len(cover.typed.decode(errors="ignore").lstrip()))] += math.exp(cover.log_probability)
    length = max(mass, key=mass.__getitem__)
    # A vowel or tone mark goes with its letter.
    found = regex.match(rf"(?r)\P{{M}}?\p{{M}}*(?=.{{{length - 1}}}\Z).{{{length - 1}}}", prompt)
    return str(found[0]) if found else prompt[-length:]


def typed_part(prompt: str, words: Words) -> str:
    """The end of the prompt with which all its completions begin."""
    endings = (prompt[start:] for start in range(max(0, len(prompt) - LONGEST_WORD), len(prompt)))
    return next((end for end in endings if words and all(word.startswith(end) for word, _ in words)), "")
