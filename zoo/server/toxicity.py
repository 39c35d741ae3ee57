"""Which toxicity model scores a comment: by attribute, and by the stated or detected language."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from starlette.requests import Request

from zoo.data.languages import NO_LANGUAGE, language_probabilities
from zoo.families.classifier.display import NEARLY_AS_LIKELY
from zoo.families.classifier.languages import RELATIVES, SAMPLE_CHARACTERS, LanguageGate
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
# The identifier guesses wildly on a few words. Another language must be this likely, and so many times likelier than
# the fallback, to be taken in its place.
LIKELY, SURE, CLEAR_ODDS = 0.2, 0.6, 10.0

Scores = dict[str, float]


def _attribute(name: str) -> str:
    return ATTRIBUTES.get(name.lower(), name.upper())


def language_code(tag: str) -> str:
    """The language of a tag such as en-US or pt_BR."""
    return tag.strip().lower().replace("_", "-").partition("-")[0]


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
        for language in stated:
            self._models(language, attributes)
        tried = stated if len(stated) == 1 else []
        if tried and (found := await self._ask(request, texts, attributes, stated[0], is_stated=True)):
            return found
        # A client may state one language for all comments, so text that its model cannot read is identified too.
        (probabilities,) = await self._identifier.submit(Job(_identify), texts[:1], request.is_disconnected)
        for language in dict.fromkeys(self._choices(probabilities, attributes, stated)):
            if language not in tried and (found := await self._ask(request, texts, attributes, language)):
                return found
        detected, probability = next(iter(probabilities.items()))
        if detected in (NO_LANGUAGE, *self._readers) or probability < LIKELY:
            message = "The comment's language could not be detected, and no model here can read the comment."
            raise Refused(message, detail={"errorType": "LANGUAGE_DETECTION_FAILED"})
        raise self._unsupported(attributes[0], detected)

    def _choices(self, probabilities: dict[str, float], attributes: list[str], stated: list[str]) -> Iterator[str]:
        """The languages to try, until the model of one can read the comment."""

        def likelihood(language: str) -> float:
            return sum(probabilities.get(code, 0.0) for code in (language, *RELATIVES.get(language, ())))

        def likeliest(languages: Iterable[str]) -> str:
            return max(languages, key=lambda code: likelihood(code) + probabilities.get(code, 0.0), default=fallback)

        fallback = stated[0] if stated and self._fallback not in stated else self._fallback
        best = likeliest(stated or self._readers)
        # A mere guess must not turn a line that the fallback can score into an error.
        least = LIKELY if self._is_ready(best, attributes) else SURE
        if likelihood(best) >= max(least, CLEAR_ODDS * likelihood(fallback)):
            yield best
        yield fallback
        best = likeliest(self._readers)
        if likelihood(best) >= NEARLY_AS_LIKELY * max(probabilities.values()):
            yield best

    def _is_ready(self, language: str, attributes: list[str]) -> bool:
        readers = self._readers.get(language, {})
        return all(any(not offer.unavailable() for offer in readers.get(name, ())) for name in attributes)

    def _models(self, language: str, attributes: list[str]) -> dict[Offer, list[str]]:
        """The model for each attribute. One that is not downloaded is chosen only if there is no other."""
        chosen = defaultdict(list)
        for attribute in attributes:
            if not (offers := self._readers.get(language, {}).get(attribute)):
                raise self._unsupported(attribute, language)
            chosen[next((offer for offer in offers if not offer.unavailable()), offers[0])].append(attribute)
        return chosen

    async def _ask(
        self, request: Request, texts: list[str], attributes: list[str], language: str, is_stated: bool = False
    ) -> Scored | None:
        """None if a model cannot read the comment."""
        merged: list[Scores] = [{} for _ in texts]
        for offer, own in self._models(language, attributes).items():
            languages = () if is_stated or offer.manifest.learned.get("languages") else offer.info.languages
            found = await offer.ask(request, _scores, texts, languages=languages)
            if not found[0]:
                return None
            for scores, each in zip(merged, found, strict=True):
                scores |= {attribute: each[attribute] for attribute in own if each}
        return Scored(language, merged)

    def _unsupported(self, attribute: str, language: str) -> Refused:
        supported = sorted(code for code, readers in self._readers.items() if attribute in readers)
        return Refused(
            f"Attribute {attribute} does not support request languages: {language}. "
            f"The models on this server score it in: {', '.join(supported) or 'no language'}.",
            detail={
                "errorType": "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
                "languageNotSupportedByAttributeError": {"attribute": attribute, "detectedLanguages": [language]},
            },
        )


def _identify(_: object, texts: list[str]) -> Iterator[dict[str, float]]:
    return (language_probabilities(text[:SAMPLE_CHARACTERS].lower()) for text in texts)


def _scores(model: Classifier, texts: list[str], languages: Sequence[str]) -> Iterator[Scores]:
    """Empty for a text with no verdict. `languages` are checked here, for a model that would itself judge any text."""
    foreign = [False] * len(texts)
    if languages:
        foreign = LanguageGate(languages).unreadable(texts, foreign, lambda parts: [])
    for (prediction, readable, categories), is_foreign in zip(model.findings(texts), foreign, strict=True):
        scores = prediction.scores | categories if readable and not is_foreign else {}
        yield {_attribute(name): score for name, score in scores.items()}
