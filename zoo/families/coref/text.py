"""Preprocessing of English text: word lists, a regular-expression tokenizer, sentence splitting, and tagging.

The part-of-speech (POS) tagger is a linear model over hashed features (Weinberger et al. 2009). It only tells content
words from the rest. Saved models depend on the exact output of everything here.
"""

import dataclasses
import itertools
import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from zoo.data.coreference.document import Document, offsets
from zoo.errors import ZooError
from zoo.texts import normalize

SHAPES = 6
# The columns of `spelling_features`.
WHOLE, SUFFIX_3, SUFFIX_2, SHAPE = range(4)


def word_set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


# A pronoun's kind is its position here, counted from 1.
PRONOUN_KINDS = (
    "he him his himself",
    "she her hers herself",
    "it its itself",
    "they them their theirs themselves",
    "i me my mine myself",
    "you your yours yourself yourselves thou thee thy thine ye",
    "we us our ours ourselves",
    "this that these those",
    "here there",
)
KIND = {word: kind for kind, listed in enumerate(PRONOUN_KINDS, start=1) for word in listed.split()}
HE, SHE, IT, THEY, ME, YOU, WE = range(1, 8)
# As in Georgia Tech's NLP course, whose scores the rules reproduce. It lacks "my" and the reflexives.
RULE_PRONOUNS = word_set(
    "i me mine you your yours she her hers he him his it its they them their theirs this those these that we our us "
    "ours"
)
ABBREVIATIONS = "mr mrs ms dr st prof rev gen col capt lt sgt sen rep gov jr sr mt messrs mme inc corp co ltd vs etc"
TITLES = word_set("mr mrs ms dr st miss sir lady lord madame mme aunt uncle captain king queen president professor")
DETERMINERS = word_set("the a an this that these those his her its their my your our some every each another")
# In a noun phrase, the head comes before the first of these.
AFTER_HEAD = word_set(", ( ; : -- \u2014 of in on at with from for to by about who whom whose which that where as than")


def normalize_word(word: str) -> str:
    return word.lower() if word.isascii() else normalize("NFC", word).lower().replace("\u2019", "'")


def spelling_features(words: Sequence[str]) -> np.ndarray:
    """[words, 4]: hashes of the word and of its last three and two letters, then its shape."""
    known = {word: _spelling_features(word) for word in set(words)}
    return np.array([known[word] for word in words], np.int64).reshape(-1, 4)


def _spelling_features(word: str) -> tuple[int, ...]:
    lower = normalize_word(word)
    if word[0].isupper():
        shape = 2 if len(word) > 1 and word.isupper() else 1
    elif word[0].isdigit():
        shape = 3
    else:
        shape = 4 if word[0].isalpha() else 5
    return *(zlib.crc32(part.encode()) for part in (lower, lower[-3:], lower[-2:])), shape


LETTER = r"[\p{L}\p{M}\p{N}]"
TOKEN = regex.compile(
    rf"""(?i:{"|".join(ABBREVIATIONS.split())})\. | (?:\p{{L}}\.){{2,}}+ | (?!I)\p{{Lu}}\.
    | \d++(?:[.,:]\d++)++
    | (?i:n['\u2019]t | ['\u2019](?:s|re|ve|ll|d|m))(?!{LETTER})
    | (?:(?!(?i:n['\u2019]t)(?!{LETTER})){LETTER})++
    | --++ | \.\.++ | `` | '' | [^\s\p{{Cc}}\p{{Cf}}][\p{{M}}\p{{Emoji_Modifier}}]*+""",
    regex.VERBOSE,
)
BLANK_LINE = regex.compile(r"(?:\r\n|\r(?!\n)|\n)[^\S\r\n]*+[\r\n]|\u2029")
SENTENCE_ENDS, BEFORE_CLOSING = {".", "!", "?"}, {".", ",", "!", "?", ";", "--", "\u2014"}
PASSAGE_WORDS = 160


class Layout(NamedTuple):
    """For each token, the number of its sentence, paragraph and segment.

    Quotation marks divide a text into segments. The odd ones are inside a quotation.
    """

    sentence: np.ndarray
    paragraph: np.ndarray
    segment: np.ndarray


def tokenize(text: str) -> Document:
    nothing = np.zeros(0, np.int64)
    document = Document(
        "text", text, offsets(each.span() for each in TOKEN.finditer(text)), nothing, offsets(()), nothing
    )
    return dataclasses.replace(document, sentences=np.flatnonzero(np.diff(lay_out(document).sentence, prepend=-1)))


def has_more_tokens(text: str, limit: int) -> bool:
    """Whether the text has more than `limit` tokens. It is read no further than that."""
    return len(text) > limit and next(itertools.islice(TOKEN.finditer(text), limit, None), None) is not None


def retokenize(document: Document) -> Document:
    """The document as it would be read from its bare text, without what its file says of tokens and tags."""
    own = dataclasses.replace(tokenize(document.text), name=document.name)
    return with_words(dataclasses.replace(own, mentions=document.mentions, entities=document.entities))


def with_words(document: Document) -> Document:
    """Return the document, or refuse it if a mention covers no token."""
    if len(empty := document.mentions[np.diff(document.token_spans())[:, 0] < 0].tolist()):
        raise ZooError(f"In {document.name}, the mention {tuple(empty[0])} has no word. Offsets count characters.")
    return document


def lay_out(document: Document) -> Layout:
    """Line breaks count only as blank lines, since most text is either wrapped or not broken at all."""
    text, words = document.text, document.words()
    breaks = [found.start() for found in BLANK_LINE.finditer(text)]
    paragraphs = np.searchsorted(breaks, document.tokens[:, 0])
    begins = (np.diff(paragraphs, prepend=-1) > 0).tolist()
    sentences, segments = [], []
    sentence, segment, opened, ended, before = -1, 0, "", False, ""
    for word, (start, end), is_first in zip(words, document.tokens.tolist(), begins, strict=True):
        if is_first and opened:
            segment, opened = segment + 1, ""
        free_before, free_after = not text[max(0, start - 1) : start].strip(), not text[end : end + 1].strip()
        if word == '"':
            opens = free_before if free_before != free_after else not opened
            closes = not opens
        else:
            single = word == "\u2018" or (word == "'" and free_before and not free_after)
            opens = word in ("\u201c", "``") or (single and not opened)
            closes = word in ("\u201d", "''") or (
                word in ("\u2019", "'") and opened in ("\u2018", "'") and before in BEFORE_CLOSING
            )
        if opens:
            # A quotation that opens inside another skips a number, to stay odd.
            segment, opened = segment + (2 if opened else 1), word
        trails = closes or word in (")", "]")
        if is_first or (ended and not trails and (opens or word[0].isupper() or word[0].isdigit())):
            sentence += 1
        sentences.append(sentence)
        segments.append(segment)
        if closes and opened:
            segment, opened = segment + 1, ""
        ended, before = word in SENTENCE_ENDS or (ended and trails), word
    return Layout(np.array(sentences, np.int64), paragraphs, np.array(segments, np.int64))


def passages(document: Document) -> list[range]:
    """Token ranges of whole sentences, which are encoded independently. A sentence too long for one is cut."""
    ends, cuts = np.append(document.sentences, len(document.tokens)), [0]
    while cuts[-1] < ends[-1]:
        whole = int(ends[np.searchsorted(ends, cuts[-1] + PASSAGE_WORDS, side="right") - 1])
        cuts.append(whole if whole > cuts[-1] else cuts[-1] + PASSAGE_WORDS)
    return list(itertools.starmap(range, itertools.pairwise(cuts)))


# The tags of content words: Universal Dependencies', then the Penn Treebank's.
CONTENT_TAG = re.compile("NOUN|PROPN|PRON|ADJ|NUM|NN|PRP|JJ|CD")
# Each feature is a column of `spelling_features`, and the offset of its word from the word that is tagged.
TAGGER_FEATURES = (
    *((column, 0) for column in (WHOLE, SUFFIX_3, SUFFIX_2, SHAPE)),
    *((column, step) for column in (WHOLE, SUFFIX_2) for step in (-1, 1)),
)
BUCKETS = 2**14
TAGGER = "tagger"


class Tagger:
    """A hashed linear POS tagger with two classes: content words (nouns, pronouns, adjectives, numbers) and others."""

    def __init__(self, weights: np.ndarray | None) -> None:
        if weights is None or weights.shape != (len(TAGGER_FEATURES), BUCKETS):
            raise ZooError("The weights have no tagger, so they are not a coreference resolver's.")
        self.weights = weights

    def content(self, document: Document) -> np.ndarray:
        """Whether each token is a content word. The file's own tags are used if it has them."""
        if document.tags is not None:
            return _from_tags(document.tags)
        return np.asarray(self.weights.ravel()[_hashed_features(document)].sum(axis=1) > 0)


def train_tagger(documents: Sequence[Document]) -> Tagger:
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    content = np.concatenate([_from_tags(document.tags or ()) for document in documents] or [np.zeros(0, bool)])
    if content.all() or not content.any():
        raise ZooError(
            "The training files have no parts of speech that zoo knows, so no tagger can be trained. "
            'To use ours, add this to the recipe: parent = "coref-rules"'
        )
    columns = (
        np.concatenate([_hashed_features(document) for document in documents if document.tags]).ravel().astype(np.int32)
    )
    starts = np.arange(0, len(columns) + 1, len(TAGGER_FEATURES), dtype=np.int32)
    rows = csr_array((np.ones(len(columns)), columns, starts), shape=(len(content), len(TAGGER_FEATURES) * BUCKETS))
    model = LogisticRegression(fit_intercept=False, solver="liblinear", random_state=0).fit(rows, content)
    return Tagger(model.coef_.reshape(len(TAGGER_FEATURES), BUCKETS).astype(np.float32))


def _from_tags(tags: Sequence[str]) -> np.ndarray:
    return np.array([bool(CONTENT_TAG.match(tag)) for tag in tags], bool)


def _hashed_features(document: Document) -> np.ndarray:
    count, padded = len(document.tokens), np.pad(spelling_features(document.words()) % BUCKETS, ((1, 1), (0, 0)))
    features = np.stack([padded[1 + step : 1 + step + count, column] for column, step in TAGGER_FEATURES], axis=1)
    return np.asarray(features + BUCKETS * np.arange(len(TAGGER_FEATURES)))
