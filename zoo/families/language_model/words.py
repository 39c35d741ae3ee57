"""The likeliest whole words: those that come next, and those that finish what is being typed.

A word's probability is that of its pieces, times that of a word boundary after them. Words are found by best-first
search over pieces, a batch at a time.
"""

import heapq
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import regex

from zoo.batching import END
from zoo.data.tokenizers import WordTokenizer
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
# `next_words` finishes the prompt's last word when it is less likely than this to be whole. In Malay validation text,
# that holds for 7 in 8 unfinished words, and 1 in 400 whole ones.
UNFINISHED = 0.003
# To keep up with typing, `complete` reads only so many tokens, and soon follows only the prefixes that are likely.
# In Malay, reading twice as many tokens lowers the loss by only 0.02 nats.
TYPING_TOKENS, FULL_STEPS, LIKELY = 12, 2, 0.02
# Letters begin no word if they cost more than this many nats for each byte, and as many again. Random letters do.
GIBBERISH = 4.0
# Fewer capitals than this may be an abbreviation and the start of a name.
CAPS_LOCK = 7


class Prefix(NamedTuple):
    """The start of a word, whose last `token` is still to be read from a `row` of `state`."""

    probability: float
    text: str
    token: int
    state: State
    row: int = 0


class Frontier(NamedTuple):
    """The prefixes that a search has still to follow, and the words that it has found."""

    prefixes: list[Prefix]
    words: defaultdict[str, float]


class WordSearch:
    def __init__(self, reader: Reader, run: Run) -> None:
        self._reader, self._run = reader, run

    def next_words(self, prompt: str, count: int) -> Words:
        ids = self._reader.context(prompt)
        if ids[-1] == END:
            return self._search(self._new_word(prompt, *self._reader.read(ids), count), count)
        covers = self._reader.heal(prompt, ids).covers
        if UNSPACED.match(prompt[-1]):
            return self._search(self._unspaced_text(covers, count, attached=False), count)
        logits, state = self._reader.read(ids[-1:], covers[0].state)
        if typed := last_word(prompt):
            whole = math.exp(covers[0].log_probability) * softmax(logits)[~self._reader.continues_word].sum()
            if whole < UNFINISHED and (words := self._search(self._typed_word(typed, covers), count)):
                return words
        return self._search(self._new_word(prompt, logits, state, count), count)

    def complete(self, prompt: str, count: int) -> Words:
        typed, ending = last_word(prompt), prompt[-TYPING_TOKENS * LONGEST_WORD :]
        if len(typed) == LONGEST_WORD:
            return []
        # The model has read accents as composed characters, and hardly any text that is all in capitals.
        ending, capitals = normalize("NFC", ending), self._has_caps_lock(ending, typed)
        if capitals:
            ending = "\n".join(line.capitalize() for line in ending.split("\n"))
        ids = self._reader.context(ending)
        if len(ids) > TYPING_TOKENS:
            ids = [END, *ids[min(len(ids) - TYPING_TOKENS, self._reader.tail(ids)[0]) :]]
        read = last_word(ending)
        if ids[-1] == END or not (read or UNSPACED.match(ending[-1])):
            start = self._new_word(ending, *self._reader.read(ids), count)
            typed = read = ""
        elif read:
            covers = self._reader.heal(ending, ids).covers
            if self._is_gibberish(read, covers[0]):
                return []
            start = self._typed_word(read, covers)
        else:
            covers = self._reader.heal(ending, ids).covers
            typed, start = _last_piece(prompt, covers), self._unspaced_text(covers, count, attached=True)
        words = defaultdict[str, float](float)
        for word, probability in self._search(start, count, hurried=True):
            added = word[len(read) :]
            words[typed + (added.upper() if capitals else added)] += probability
        return _likeliest(words, count)

    def _has_caps_lock(self, prompt: str, typed: str) -> bool:
        """Whether to read the prompt in lower case, and to suggest words in capitals."""
        tokenizer = self._reader.tokenizer
        if isinstance(tokenizer, WordTokenizer):
            return len(typed) > 1 and typed.isupper() and typed not in tokenizer.words(typed)
        words = prompt.rpartition("\n")[2].split()[-3:]
        return len(words) > 1 and " ".join(words).isupper() and sum(map(str.isupper, "".join(words))) >= CAPS_LOCK

    def _is_gibberish(self, typed: str, own: Cover) -> bool:
        """A model can spell anything, so it would invent an ending for letters that no word begins with."""
        ids = self._reader.tokenizer.encode(typed)
        if not self._reader.tokenizer.lossless or len(ids) < 3 or 2 * len(ids) <= len(typed):
            return False
        # The first piece is left out, since how likely a word is to come here says nothing of its spelling.
        following = log_softmax(self._run(np.array([[END, *ids[:-1]]]), None)[0][0, 1:])
        cost = own.log_probability - following[np.arange(len(ids) - 1), ids[1:]].sum()
        return bool(cost > GIBBERISH * (1 + sum(len(self._reader.tokenizer.pieces[token]) for token in ids[1:])))

    def _new_word(self, prompt: str, logits: np.ndarray, state: State, count: int) -> Frontier:
        allowed = self._reader.starts_word | self._reader.unspaced
        if prompt[-1:].strip() and not last_word(prompt):
            # As after an opening bracket, the word may follow with no space.
            allowed = allowed | self._reader.continues_word
        return self._extended([""], softmax(logits)[None] * allowed, state, count)

    def _typed_word(self, typed: str, covers: list[Cover]) -> Frontier:
        found = Frontier([], defaultdict(float))
        for cover in covers:
            text = typed + cover.added.decode(errors="replace")
            if cover.token not in self._reader.tokenizer.unprintable and WORD_START.fullmatch(text):
                found.prefixes.append(Prefix(math.exp(cover.log_probability), text, cover.token, cover.state))
        return found

    def _unspaced_text(self, covers: list[Cover], count: int, attached: bool) -> Frontier:
        """What may be appended: the rest of the last piece, or the next. With `attached`, nothing after a space."""
        reader, own = self._reader, covers[0]
        logits, state = reader.read([own.token], own.state)
        allowed = self._reader.unspaced
        # In a tokenizer of whole words, every piece has a space before it.
        if not (attached and reader.tokenizer.lossless):
            allowed = allowed | reader.starts_word | reader.continues_word
        found = self._extended([""], math.exp(own.log_probability) * softmax(logits)[None] * allowed, state, count)
        for cover in covers:
            if WORD.fullmatch(added := cover.added.decode(errors="replace")):
                found.words[added] += math.exp(cover.log_probability)
        return found

    def _extended(self, texts: list[str], probabilities: np.ndarray, state: State, count: int) -> Frontier:
        """The likeliest ways to add a piece to the texts, given `probabilities` [texts, vocabulary]."""
        places, most = np.flatnonzero(probabilities), max(count, MIN_ROWS) * PREFIXES_PER_WORD
        if len(places) > most:
            places = places[np.argpartition(probabilities.ravel()[places], -most)[-most:]]
        found = Frontier([], defaultdict(float))
        for place, probability in zip(places.tolist(), probabilities.ravel()[places].tolist(), strict=True):
            row, token = divmod(place, probabilities.shape[1])
            text = (texts[row] + self._reader.texts[token]).removeprefix(" ")
            if UNSPACED.search(text) and WORD.fullmatch(text):
                found.words[text] += probability
            elif WORD_START.fullmatch(text):
                found.prefixes.append(Prefix(probability, text, token, state, row))
        return found

    def _search(self, start: Frontier, count: int, hurried: bool = False) -> Words:
        """A prefix is at least as likely as any word that begins with it, so the search ends when none can compete."""
        (prefixes, words), continues, breadth = start, self._reader.continues_word, max(count, MIN_ROWS)
        rows, ends = min(breadth, MAX_ROWS), (~continues).astype(np.float32)

        def floor(steps: int) -> float:
            if len(words) < count:
                return 0.0
            return max(heapq.nlargest(count, words.values())[-1], LIKELY if hurried and steps >= FULL_STEPS else 0.0)

        least = floor(0)
        for steps in range(1, breadth * EXPANSIONS_PER_WORD // rows + 1):
            prefixes = [each for each in prefixes if each.probability > least]
            prefixes.sort(key=lambda each: -each.probability)
            batch, prefixes = prefixes[:rows], prefixes[rows : breadth * PREFIXES_PER_WORD]
            if not batch:
                break
            layers = zip(*([part[:, each.row] for part in each.state] for each in batch), strict=True)
            ids = np.array([[each.token] for each in batch])
            logits, _, state = self._run(ids, [np.stack(parts, axis=1) for parts in layers])
            probabilities = softmax(logits[:, 0])
            for each, following in zip(batch, probabilities, strict=True):
                following *= each.probability
                if WORD.fullmatch(each.text):
                    # Any other way to spell the word in pieces is one that the tokenizer never takes.
                    words[each.text] = max(words[each.text], float(following @ ends))
                following *= continues if each.text else ~self._reader.starts_word
            least = floor(steps)
            found = self._extended([each.text for each in batch], probabilities * (probabilities > least), state, count)
            prefixes += found.prefixes
            for word, probability in found.words.items():
                words[word] = max(words[word], probability)
        return _likeliest(words, count)


def _likeliest(words: dict[str, float], count: int) -> Words:
    return heapq.nlargest(count, words.items(), key=lambda pair: pair[1])


def _last_piece(prompt: str, covers: list[Cover]) -> str:
    """In a script without spaces, the end of the prompt that most likely begins a piece."""
    mass = defaultdict[int, float](float)
    for cover in covers:
        mass[max(1, len(cover.typed.decode(errors="ignore").lstrip()))] += math.exp(cover.log_probability)
    length, piece = max(mass, key=mass.__getitem__), ""
    # A vowel or tone mark stays with its letter.
    letters: list[str] = regex.findall(r"\X", prompt[-LONGEST_WORD:])
    while letters and len(piece) < length:
        piece = letters.pop() + piece
    return piece


def typed_part(prompt: str, words: Words) -> str:
    """The end of the prompt with which all its completions begin."""
    endings = (prompt[start:] for start in range(max(0, len(prompt) - LONGEST_WORD), len(prompt)))
    return next((end for end in endings if words and all(word.startswith(end) for word, _ in words)), "")
