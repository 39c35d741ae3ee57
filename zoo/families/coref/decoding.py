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
from zoo.families.coref.text import HE, IT, ME, SHE, THEY, YOU
from zoo.families.coref.traits import HEARS, SPEAKS, Analysis, Traits

# Multiplies the probability of a link that goes against a given name's usual gender or a noun's number, and
# that of one that goes against a name's ending.
UNUSUAL_GENDER_WEIGHT, UNUSUAL_ENDING_WEIGHT = 0.02, 0.2
# How many of the latest names that share a word with a name are compared with it.
NAMESAKES = 20
# How far from a turn its addressee is looked for.
NEARBY_TURNS = 10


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
    gender_by_ending: int = 0
    is_plural: bool = False
    is_singular: bool = False
    has_plural_head: bool = False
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
        entity = Entity(
            [index], traits.gender, traits.usual_gender, is_plural=traits.is_plural, is_singular=is_singular
        )
        entity.gender_by_ending = traits.name.gender_by_ending if traits.name else 0
        entity.is_coordinated, entity.label = traits.is_coordinated, traits.label
        entity.has_plural_head = traits.has_plural_head
        if traits.name and traits.name not in self._aliases:
            entity.names.add(traits.name)
        if traits.kind in (ME, YOU) and not traits.role:
            # Outside a dialogue, each sentence is a turn of its own, with a negative number.
            (entity.speaks if traits.kind == ME else entity.hears).add(-1 - traits.sentence)
        elif traits.role == HEARS:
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
        if (one.has_plural_head and other.gender and not one.gender) or (
            other.has_plural_head and one.gender and not other.gender
        ):
            return UNUSUAL_GENDER_WEIGHT
        genders = one.gender or one.usual_gender, other.gender or other.usual_gender
        if all(genders):
            return 1.0 if genders[0] == genders[1] else UNUSUAL_GENDER_WEIGHT
        guesses = {genders[0] or one.gender_by_ending, genders[1] or other.gender_by_ending}
        return UNUSUAL_ENDING_WEIGHT if guesses == {HE, SHE} else 1.0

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
        large.gender_by_ending = large.gender_by_ending or small.gender_by_ending
        large.label = large.label or small.label
        large.is_plural |= small.is_plural
        large.has_plural_head |= small.has_plural_head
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
        if totals[best] <= choices.new:
            return mention, Choices(choices.new, left)
        # A link that is made for want of a better one is not a sure one.
        doubt = totals[best] if weights[best] == UNUSUAL_GENDER_WEIGHT else 0.0
        return links[best], Choices(choices.new + doubt, left)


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
    _join_singular_they(clustering)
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
    traits, speakers, addressees = analysis.traits, analysis.speakers, analysis.addressees
    if (named := addressees[turn]) >= 0 and traits[named].name:
        return named
    own = traits[speakers[turn]].label if speakers[turn] >= 0 else ""
    if not own:
        return -1
    before, after = range(turn - 1, max(-1, turn - NEARBY_TURNS), -1), range(turn + 1, len(speakers))[:NEARBY_TURNS]
    for other in itertools.chain(before, after):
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
            and clustering.weight(own, clustering.entities[other]) > UNUSUAL_GENDER_WEIGHT
        }
        if len(found) == 1:
            clustering.join(mention, *found.values())
        for part in name.parts:
            earlier[part][name] = mention


def _join_singular_they(clustering: Clustering) -> None:
    """As in "Alex said they would come", which the training text hardly has. It takes a name of unknown gender."""
    traits = clustering.analysis.traits
    for mention, (before, own) in enumerate(itertools.pairwise(traits), start=1):
        if own.kind == THEY and before.name and own.gap <= 2:
            they, person = clustering.entities[mention], clustering.entities[mention - 1]
            is_free = all(traits[member].kind and member >= mention for member in they.members)
            if is_free and not (person.gender or person.usual_gender):
                clustering.join(mention - 1, mention)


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
