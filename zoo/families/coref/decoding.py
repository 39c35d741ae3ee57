"""Easy-first clustering over entities (Stoyanov and Eisner 2012), under hard constraints.

Mentions that a dialogue's structure ties together are joined first. Then each mention, the surest first, joins its
entity to the compatible one that has most of its antecedent probability. Entities with forms of one name come last.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from zoo.families.coref.names import Match, Name, compare
from zoo.families.coref.text import HE, IT, ME, SHE, YOU
from zoo.families.coref.traits import HEARS, SPEAKS, Analysis, Traits

# Multiplies the probability of a link that goes against a given name's usual gender.
UNUSUAL_GENDER_WEIGHT = 0.02
# How many of the latest names that share a word with a name are compared with it.
NAMESAKES = 20


class Choices(NamedTuple):
    """A mention's probability of starting an entity, and its likeliest antecedents with theirs."""

    new: float
    antecedents: list[tuple[int, float]]


class Links(NamedTuple):
    """For each mention: its antecedent, or itself, and the `choices` that were open to it."""

    antecedents: np.ndarray
    choices: Sequence[Choices]


@dataclass(slots=True)
class Entity:
    members: list[int]
    gender: int = 0
    usual_gender: int = 0
    is_plural: bool = False
    is_singular: bool = False
    is_coordinated: bool = False
    names: set[Name] = field(default_factory=set)
    # The turns that it speaks, and those that it cannot be speaking.
    speaks: set[int] = field(default_factory=set)
    hears: set[int] = field(default_factory=set)
    label: str = ""


class Clustering:
    """Entities that grow by merging, and never hold a contradiction."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, traits = analysis, analysis.traits
        self._aliases = {each.name for each in traits if each.is_alias}
        # "Sherlock" and "Holmes" are not different names in a text that has "Sherlock Holmes".
        names = {each.name for each in traits if each.name}
        self._bridges = {pair for name in names for pair in itertools.permutations(name.parts, 2)}
        self.entities = [self._entity(index, each) for index, each in enumerate(traits)]

    def _entity(self, index: int, traits: Traits) -> Entity:
        is_singular = traits.gender in (HE, SHE) or traits.kind == ME or bool(traits.usual_gender)
        entity = Entity([index], traits.gender, traits.usual_gender, traits.is_plural, is_singular)
        entity.is_coordinated, entity.label = traits.is_coordinated, traits.label
        if traits.name and traits.name not in self._aliases:
            entity.names.add(traits.name)
        if traits.role == HEARS:
            entity.hears.add(traits.turn)
        elif traits.role == SPEAKS:
            turn = self.analysis.dialogue.turns[traits.turn]
            entity.speaks.add(traits.turn)
            if turn.replies and not turn.label:
                entity.hears.add(traits.turn - 1)
        return entity

    def weight(self, one: Entity, other: Entity) -> float:
        """The factor on the probability of merging two entities, which is 0 if they contradict each other."""
        if one is other:
            return 1.0
        if (
            (one.gender and other.gender and one.gender != other.gender)
            or (one.label and other.label and one.label != other.label and not (one.names and other.names))
            or (one.is_plural and other.is_singular)
            or (other.is_plural and one.is_singular)
            or (one.is_coordinated and other.names)
            or (other.is_coordinated and one.names)
            or not (one.speaks.isdisjoint(other.hears) and other.speaks.isdisjoint(one.hears))
            or any(itertools.starmap(self._differ, itertools.product(one.names, other.names)))
        ):
            return 0.0
        genders = one.gender or one.usual_gender, other.gender or other.usual_gender
        return UNUSUAL_GENDER_WEIGHT if all(genders) and genders[0] != genders[1] else 1.0

    def _differ(self, one: Name, other: Name) -> bool:
        if compare(one, other) is not Match.DIFFERENT:
            return False
        are_single = len(one.parts) == len(other.parts) == 1 and not (one.father or other.father)
        return not (are_single and (*one.parts, *other.parts) in self._bridges)

    def join(self, mention: int, other: int) -> None:
        """Merge two mentions' entities, unless they contradict each other."""
        small, large = sorted((self.entities[mention], self.entities[other]), key=lambda each: len(each.members))
        if small is large or not self.weight(small, large):
            return
        for member in small.members:
            self.entities[member] = large
        large.members += small.members
        large.gender, large.usual_gender = large.gender or small.gender, large.usual_gender or small.usual_gender
        large.label = large.label or small.label
        large.is_plural |= small.is_plural
        large.is_singular |= small.is_singular
        large.is_coordinated |= small.is_coordinated
        large.names |= small.names
        large.speaks |= small.speaks
        large.hears |= small.hears

    def choose(self, mention: int, choices: Choices) -> tuple[int, Choices]:
        """The mention's antecedent, and its choices without those that are ruled out."""
        own, weights = self.entities[mention], dict[int, float]()
        totals, links, left = defaultdict[int, float](float), dict[int, int](), []
        for other, probability in choices.antecedents:
            if (key := id(self.entities[other])) not in weights:
                weights[key], links[key] = self.weight(own, self.entities[other]), other
            totals[key] += probability * weights[key]
            left.append((other, probability * weights[key]))
        best = max(totals, key=totals.__getitem__, default=0)
        return links[best] if totals[best] > choices.new else mention, Choices(choices.new, left)


def cluster(analysis: Analysis, choices: Sequence[Choices]) -> Links:
    clustering, count = Clustering(analysis), len(choices)
    for pair in _dialogue_links(analysis):
        clustering.join(*pair)
    chosen, left = list(range(count)), list(choices)
    sureness = [max(sum(probability for _, probability in each.antecedents[:3]), each.new) for each in choices]
    for mention in sorted(range(count), key=lambda index: -sureness[index]):
        chosen[mention], left[mention] = clustering.choose(mention, choices[mention])
        clustering.join(mention, chosen[mention])
    _join_namesakes(clustering)
    antecedents, latest = list(range(count)), dict[int, int]()
    for mention, entity in enumerate(clustering.entities):
        antecedents[mention] = latest.get(id(entity), mention) if chosen[mention] == mention else chosen[mention]
        latest[id(entity)] = mention
    return Links(np.array(antecedents, np.int64), left)


def _dialogue_links(analysis: Analysis) -> Iterator[tuple[int, int]]:
    """Pairs of mentions that have the same label, or are the speaker or the addressee of the same turn."""
    traits, dialogue, speakers, _ = analysis
    first: dict[object, int] = {}
    for mention, each in enumerate(traits):
        if each.label:
            yield first.setdefault(each.label, mention), mention
    for mention, each in enumerate(traits):
        if each.kind == ME and each.role and speakers[each.turn] >= 0 and traits[speakers[each.turn]].gender != IT:
            yield speakers[each.turn], mention
        if each.kind in (ME, YOU) and each.role:
            yield first.setdefault((each.turn, each.role), mention), mention
    for turn in range(len(dialogue.turns)):
        if (you := first.get((turn, HEARS))) is not None and (other := _addressee(analysis, turn)) >= 0:
            yield other, you


def _addressee(analysis: Analysis, turn: int) -> int:
    """The one who is named, or else the one who spoke before, or who answers."""
    traits, _, speakers, addressees = analysis
    if (named := addressees[turn]) >= 0 and traits[named].name:
        return named
    own = traits[speakers[turn]].label if speakers[turn] >= 0 else ""
    if not own:
        return -1
    for other in (*range(turn - 1, max(-1, turn - 10), -1), *range(turn + 1, min(len(speakers), turn + 10))):
        if speakers[other] >= 0 and traits[speakers[other]].label not in ("", own):
            return speakers[other]
    return -1


def _join_namesakes(clustering: Clustering) -> None:
    """Join a person's name to an earlier form of it, if only one entity has such a form."""
    earlier: dict[str, dict[Name, int]] = defaultdict(dict)
    for mention, traits in enumerate(clustering.analysis.traits):
        if not (name := traits.name):
            continue
        own = clustering.entities[mention]
        found = {
            id(clustering.entities[other]): other
            for part in name.parts
            for form, other in itertools.islice(reversed(earlier[part].items()), NAMESAKES)
            if compare(name, form) is Match.SAME
            and (form == name or _is_person(own, name) or _is_person(clustering.entities[other], form))
            and clustering.weight(own, clustering.entities[other]) == 1
        }
        if len(found) == 1:
            clustering.join(mention, *found.values())
        for part in name.parts:
            earlier[part][name] = mention


def _is_person(entity: Entity, name: Name) -> bool:
    return entity.gender in (HE, SHE) or bool(name.title or name.father)


def confidences(links: Links, entities: np.ndarray, is_noun: Sequence[bool], is_name: Sequence[bool]) -> list[float]:
    """The probability that a mention's chain of antecedents stays in its entity, back to a name or the first noun."""
    numbers, found, has_noun = entities.tolist(), list[float](), set[int]()
    for mention, (new, antecedents) in enumerate(links.choices):
        kept = sum(weight * found[other] for other, weight in antecedents if numbers[other] == numbers[mention])
        total = new + sum(weight for _, weight in antecedents)
        ends_chain = is_noun[mention] and (is_name[mention] or numbers[mention] not in has_noun)
        found.append(1.0 if ends_chain else kept / max(total, 1e-30))
        if is_noun[mention]:
            has_noun.add(numbers[mention])
    return found
