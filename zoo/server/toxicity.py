"""Which toxicity model scores a comment: by attribute, and by the stated or detected language."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import regex
from starlette.requests import Request

from zoo.data.languages import NO_LANGUAGE, UNDETERMINED, language_probabilities
from zoo.families.classifier.display import NEARLY_AS_LIKELY
from zoo.families.classifier.languages import LATIN, RELATIVES, SAMPLE_CHARACTERS, SCRIPTS, LanguageGate
from zoo.families.classifier.model import Classifier
from zoo.server.batcher import Batcher, Job
from zoo.server.offers import Offer
from zoo.server.replies import Refused

TOXICITY = "TOXICITY"
# Perspective's name for a label or category, where it is not the same word in capitals.
ATTRIBUTES = {
    "toxic": TOXICITY,
    "severe": "SEVERE_TOXICITY",
    "severe_toxic": "SEVERE_TOXICITY",
    "obscene": "PROFANITY",
    "identity_hate": "IDENTITY_ATTACK",
}
COMMON_ATTRIBUTES = (TOXICITY, "SEVERE_TOXICITY", "IDENTITY_ATTACK", "INSULT", "PROFANITY", "THREAT")
# The identifier guesses wildly on a few words. To replace the fallback, a language must be likely, and many times
# likelier than the fallback. To be the reason for an error, it must be sure.
LIKELY, SURE, CLEAR_ODDS = 0.2, 0.6, 10.0
OWN_WEIGHT = 0.01

Scores = dict[str, float]


def _attribute(name: str) -> str:
    return ATTRIBUTES.get(name.lower(), name.upper())


def language_code(tag: str) -> str:
    """The language of a tag such as en-US or pt_BR."""
    return tag.strip().lower().replace("_", "-").partition("-")[0]


class Trust(Enum):
    """How a comment's language was decided."""

    GUESSED = auto()
    STATED = auto()
    # The model doubts the stated language, but the comment is too short to show another. So the client's word stands.
    INSISTED = auto()


class Guess(NamedTuple):
    """What the identifier makes of a comment, whether that has any Latin letter, and who writes its other scripts."""

    probabilities: dict[str, float]
    is_latin: bool
    by_script: list[str]

    def likelihood(self, language: str) -> float:
        """Its probability, with those of the languages that it is often taken for."""
        return sum(self.probabilities.get(code, 0.0) for code in (language, *RELATIVES.get(language, ())))

    def likeliest(self, languages: Iterable[str]) -> str:
        # Two languages that are each other's relatives have the same likelihood, so their own probabilities count too.
        return max(languages, key=lambda code: self.likelihood(code) + OWN_WEIGHT * self.probabilities.get(code, 0.0))


class Scored(NamedTuple):
    """For each text, the attributes of the models that can read it."""

    language: str
    scores: list[Scores]


class ToxicityModels:
    """The classifiers on offer that have a label "toxic".

    Named models are preferred in the order given. Of the catalogue's, the one for the fewest languages goes first,
    and then the smallest.
    """

    def __init__(self, offers: Sequence[Offer]) -> None:
        if all(offer.model is None for offer in offers):
            offers = sorted(offers, key=lambda offer: (len(offer.info.languages), offer.info.size))
        self._readers: dict[str, dict[str, list[Offer]]] = {}
        for offer in offers:
            learned = offer.manifest.learned
            labels = list(map(_attribute, learned.get("labels", ()) if offer.info.task == "classifier" else ()))
            if TOXICITY not in labels:
                continue
            # Of exclusive labels, the others mean that the comment is not toxic.
            found = [*(labels if learned["multi_label"] else [TOXICITY]), *learned.get("categories", ())]
            for language in dict.fromkeys(map(language_code, offer.info.languages)):
                for name in found:
                    self._readers.setdefault(language, {}).setdefault(_attribute(name), []).append(offer)
        self.attributes = {*COMMON_ATTRIBUTES}.union(*self._readers.values())
        self._fallback = "en" if "en" in self._readers else next(iter(self._readers), "en")
        self._identifier = Batcher(lambda: None)

    async def score(self, request: Request, texts: list[str], attributes: list[str], stated: list[str]) -> Scored:
        """The first text is the comment, which decides the language. The others are parts of it."""
        ask = partial(self._ask, request, texts, attributes)
        for language in stated:
            self._models(language, attributes)
        tried = stated if len(stated) == 1 else []
        if tried and (found := await ask(stated[0], Trust.STATED)):
            return found
        # A client may state one language for all comments, so text that its model cannot read is identified too.
        (guess,) = await self._identifier.submit(Job(_identify), texts[:1], request.is_disconnected)
        fallback = stated[0] if stated and self._fallback not in stated else self._fallback
        for language in dict.fromkeys(self._choices(guess, attributes, stated, fallback)):
            if language not in tried and (found := await ask(language, Trust.GUESSED)):
                return found
        detected = guess.likeliest(guess.probabilities)
        if detected not in (NO_LANGUAGE, *self._readers) and guess.likelihood(detected) >= SURE:
            raise self._unsupported(attributes[0], detected)
        if stated and guess.is_latin and (found := await ask(fallback, Trust.INSISTED)):
            return found
        raise Refused(
            "The comment's language could not be detected. If you know it, give it in 'languages'.",
            detail={"errorType": "LANGUAGE_DETECTION_FAILED"},
        )

    def _choices(self, guess: Guess, attributes: list[str], stated: list[str], fallback: str) -> Iterator[str]:
        """The languages to try, until the model of one can read the comment."""
        if not self._readers:
            raise self._unsupported(attributes[0], guess.likeliest(guess.probabilities))
        best = guess.likeliest(stated or self._readers)
        # A mere guess must not turn a line that the fallback can score into an error.
        least = LIKELY if self._is_ready(best, attributes) else SURE
        if guess.likelihood(best) >= max(least, CLEAR_ODDS * guess.likelihood(fallback)):
            yield best
        yield fallback
        # Few languages share a script other than Latin, so there a weak guess will do, if it is one of them.
        best = guess.likeliest(self._readers)
        least = LIKELY if guess.is_latin else NEARLY_AS_LIKELY * max(guess.probabilities.values())
        if guess.likelihood(best) >= least and (guess.is_latin or best in guess.by_script):
            yield best

    def _is_ready(self, language: str, attributes: list[str]) -> bool:
        readers = self._readers.get(language, {})
        return all(any(not offer.unavailable() for offer in readers.get(name, ())) for name in attributes)

    def _models(self, language: str, attributes: list[str]) -> dict[Offer, list[str]]:
        """Each model that is needed, with the attributes that it scores."""
        chosen = defaultdict(list)
        for attribute in attributes:
            offers = self._readers.get(language, {}).get(attribute, [])
            if not (offer := next((offer for offer in offers if not offer.unavailable()), None)):
                raise self._unsupported(attribute, language, offers[0].unavailable() if offers else None)
            chosen[offer].append(attribute)
        return chosen

    async def _ask(
        self, request: Request, texts: list[str], attributes: list[str], language: str, trust: Trust
    ) -> Scored | None:
        """None if a model cannot read the comment."""
        merged: list[Scores] = [{} for _ in texts]
        for offer, own in self._models(language, attributes).items():
            found = await offer.ask(request, _scores, texts, languages=offer.info.languages, trust=trust)
            if not found[0]:
                return None
            for scores, each in zip(merged, found, strict=True):
                scores |= {attribute: each[attribute] for attribute in own if each}
        return Scored(language, merged)

    def _unsupported(self, attribute: str, language: str, remedy: str | None = None) -> Refused:
        supported = ", ".join(sorted(code for code, readers in self._readers.items() if attribute in readers))
        remedy = remedy or f"The models on this server score it in: {supported or 'no language'}."
        return Refused(
            f"Attribute {attribute} does not support request languages: {language}. {remedy}",
            detail={
                "errorType": "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
                "languageNotSupportedByAttributeError": {"attribute": attribute, "detectedLanguages": [language]},
            },
        )


def _identify(_: object, texts: list[str]) -> Iterator[Guess]:
    for text in texts:
        sample = text[:SAMPLE_CHARACTERS].lower()
        by_script = [
            code for name, codes in SCRIPTS.items() if regex.search(rf"\p{{{name}}}", sample) for code in codes
        ]
        yield Guess(language_probabilities(sample), bool(LATIN.search(sample)), by_script)


def _scores(model: Classifier, texts: list[str], languages: Sequence[str], trust: Trust) -> Iterator[Scores]:
    """Empty for a text with no verdict."""
    foreign = [False] * len(texts)
    # Some models, such as older exports, would themselves judge text in any language.
    if trust is Trust.GUESSED and not model.languages and UNDETERMINED not in languages:
        foreign = LanguageGate(languages).unreadable(texts, foreign, lambda parts: [])
    for (prediction, readable, categories), is_foreign in zip(model.findings(texts), foreign, strict=True):
        is_scored = trust is Trust.INSISTED or (readable and not is_foreign)
        yield {_attribute(name): score for name, score in (prediction.scores | categories).items() if is_scored}
