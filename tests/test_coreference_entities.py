"""The rules around the neural ranker, on given mentions and probabilities, so that no model is needed."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.data.coreference.document import groups
from zoo.families.coref.decoding import Choices, cluster
from zoo.families.coref.language import is_english
from zoo.families.coref.model import entities_of, with_mentions
from zoo.families.coref.names import Match, compare, name_lists, read_name
from zoo.families.coref.rewriting import Resolution, rewrite
from zoo.families.coref.spans import coordinations, whole_spans, without_emoji
from zoo.families.coref.swapping import swap_names
from zoo.families.coref.text import tokenize
from zoo.families.coref.traits import analyse


def marked(text):
    """A document from a text with its mentions as [words] or [words|entity]."""
    plain, opened, found, labels = "", [], {}, iter(text)
    for character in labels:
        if character == "[":
            opened.append(len(plain))
        elif character in "]|":
            entity = "".join(itertools.takewhile("]".__ne__, labels)) if character == "|" else 100 + len(found)
            found[opened.pop(), len(plain)] = int(entity)
        else:
            plain += character
    document = with_mentions(tokenize(plain), found)
    object.__setattr__(document, "entities", np.array([found[span] for span in sorted(found)]))
    return document


def decoded(text, choose):
    document = marked(text)
    choices = [choose(mention) for mention in range(len(document.mentions))]
    entities = entities_of(cluster(analyse(document), choices).antecedents)
    return [[document.text[slice(*document.mentions[index])] for index in group] for group in groups(entities)]


def eager(mention):
    """A ranker that would join everything, the nearest first."""
    return Choices(1e-9, [(other, 0.3 ** (mention - other)) for other in reversed(range(mention))])


def idle(mention):
    return Choices(1.0, [])


@pytest.mark.parametrize(
    ("one", "other", "wanted"),
    [
        ("Encik Ahmad", "Ahmad bin Ismail", Match.SAME),
        ("Puan Aminah", "Siti Aminah binti Yusof", Match.SAME),
        ("Ravi a/l Kumar", "Ravi", Match.SAME),
        ("Dr. King", "Martin Luther King", Match.SAME),
        ("J. Smith", "John Smith", Match.SAME),
        ("Bob", "Robert Lee", Match.SAME),
        ("José", "Jose Silva", Match.SAME),
        ("Miss Holt", "Clara", Match.POSSIBLE),
        ("Encik Ismail", "Ahmad bin Ismail", Match.DIFFERENT),
        ("Ahmad bin Ali", "Ahmad bin Ismail", Match.DIFFERENT),
        ("Puan Ahmad", "Encik Ahmad", Match.DIFFERENT),
        ("Mr. Smith", "Mrs. Smith", Match.DIFFERENT),
        ("John Smith", "Mary Smith", Match.DIFFERENT),
        ("Tan Wei Ling", "Tan Wei Ming", Match.DIFFERENT),
        ("Paul", "Paula", Match.DIFFERENT),
        ("Amin", "Aminah", Match.DIFFERENT),
    ],
)
def test_names_are_compared(one, other, wanted):
    names = [read_name(tokenize(name).words()) for name in (one, other)]
    assert compare(*names) is compare(*names[::-1]) is wanted


def test_the_names_that_measure_the_gap_are_unknown_to_the_model():
    known, held_out = (
        {name for lists in name_lists(part).values() for name in itertools.chain(*lists)}
        for part in ("known", "held_out")
    )
    assert known.isdisjoint(held_out)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["he", "her", "it", "they", "Zorn", "Quill", "the nurse"]), min_size=2), st.randoms())
def test_no_entity_contradicts_itself_whatever_the_ranker_says(words, random):
    def choose(mention):
        return Choices(random.random() / 9, [(other, random.random()) for other in range(mention)])

    for entity in decoded(" saw ".join(f"[{word}]" for word in words), choose):
        assert len({"he", "her", "it"}.intersection(entity)) < 2
        assert not {"Zorn", "Quill"}.issubset(entity)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("[Siti] met [Ahmad]. [He] thanked [her].", [["Siti", "her"], ["Ahmad", "He"]]),
        ("[Puan Zorn] met [Quill bin Vat]. [She] left.", [["Puan Zorn", "She"], ["Quill bin Vat"]]),
        ("[Alex] said [they] would come.", [["Alex", "they"]]),
        ("[Maria] said [they] would come.", [["Maria", "they"]]),
        ("[Sherlock Holmes] sat. [Holmes] read. [Sherlock] slept.", [["Sherlock Holmes", "Holmes", "Sherlock"]]),
        ("[Ann Lee and Tom Hay] said: [we] won.", [["Ann Lee and Tom Hay", "we"]]),
        ("[Sam Clemens], known as [Mark Twain], wrote.", [["Sam Clemens", "Mark Twain"]]),
    ],
)
def test_constraints_stop_only_contradictions(text, wanted):
    assert decoded(text, eager) == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (
            "[Nora]: [I] lost [my] keys.\n[Paul]: [I] have [your] keys.\n[Nora]: Thank [you].",
            [["Nora", "I", "my", "your", "Nora"], ["Paul", "I", "you"]],
        ),
        (
            "9:01 [ana]: [I] ran.\r\n9:02 [Bo]: Good.\r\n9:03 [Cy]: Did [you] win, [Ana]?",
            [["ana", "I", "you", "Ana"], ["Bo"], ["Cy"]],
        ),
        ('"[I] am tired," said [Nora]. "[I] am not," [Paul] said.', [["I", "Nora"], ["I", "Paul"]]),
        ("[Tom] said to [Sara], “[I] like [your] car.”", [["Tom", "I"], ["Sara", "your"]]),
        ('"[I] think," [she] said, "that [my] car is gone."', [["I", "she", "my"]]),
        ("[Ahmad bin Ismail] came. [Encik Ahmad] sat.", [["Ahmad bin Ismail", "Encik Ahmad"]]),
        ("[Note]: [I] left early.", [["Note"], ["I"]]),
    ],
)
def test_speakers_and_names_link_without_the_ranker(text, wanted):
    assert decoded(text, idle) == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("[Lena] and [Omar] left.", ["Lena and Omar"]),
        ("[Lena], [Omar], and [[their] aunt] left.", ["Lena, Omar, and their aunt"]),
        ("In [Paris], [Lena] and [Omar] met.", ["Lena and Omar"]),
        ("I saw [Lena], and [Omar] left.", []),
    ],
)
def test_coordinations(text, wanted):
    document = marked(text)
    found = coordinations(document.words(), list(map(tuple, document.token_spans().tolist())))
    assert [document.text[document.tokens[first, 0] : document.tokens[last, 1]] for first, last in found] == wanted


def test_a_malay_name_is_one_mention():
    document = tokenize("When Puan Siti binti Ali met Ravi a/l Kumar, the bin Tom kept was full.")
    found = [
        document.text[document.tokens[first, 0] : document.tokens[last, 1]] for first, last in whole_spans(document)
    ]
    assert found == ["Puan Siti binti Ali", "Ravi a/l Kumar"]


def test_emoji_leave_the_offsets_as_they_were():
    text = "🎉Tom 👩🏽‍🔬🇲🇾 won ❤️ He 1️⃣ smiled"
    document = without_emoji(tokenize(text))
    assert document.words() == ["Tom", "won", ".", "He", "smiled"]
    assert [text[start:end] for start, end in document.tokens[[0, 1, 3, 4]]] == ["Tom", "won", "He", "smiled"]


def test_swapped_names_keep_their_mentions_and_gender():
    document = marked("[John Holt|1] met [Clara|2] in [Leeds]. [She|2] liked [Mr. Holt|1] and [his|1] hat.")
    malay = name_lists("held_out")["malay"]
    john, clara, leeds = (
        [each.text for each in entity] for entity in swap_names(document, {"malay": malay}, 0).clusters()
    )
    assert (john[0].split()[0] in malay.male, john[1:]) == (True, [f"Encik {john[0].split()[0]}", "his"])
    assert (clara[0] in malay.female, clara[1], leeds) == (True, "She", ["Leeds"])


@pytest.mark.parametrize(
    "text",
    ["", "He ran.", "Siti met Ahmad.", "Nguyen Van Minh thanked Tran Thi Hoa.", "王伟 said he was late.", "OK 👍"],
)
def test_short_english_and_foreign_names_are_english(text):
    assert is_english(text)


@pytest.mark.parametrize(
    "text",
    [
        "Siti makan nasi. Dia lapar.",
        "Maria sah Peter. Er gab ihr ein Buch.",
        "Jan zag Marie. Hij was blij.",
        "他走了。",
    ],
)
def test_other_languages_are_not(text):
    assert not is_english(text)
    assert not is_english(f"{text} " * 500)


def rewritten(text, confidence=1.0):
    document = marked(text)
    opens_phrase = np.zeros(len(document.tokens))
    opens_phrase[[first for first, last in document.token_spans() if last > first]] = 1
    return rewrite(
        Resolution(document, dict.fromkeys(map(tuple, document.mentions.tolist()), confidence), opens_phrase)
    )


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("[Ann|1]  lost\r\n[[her|1] keys] 🙂\tI gave [her|1] mine.", "Ann  lost\r\nAnn's keys 🙂\tI gave Ann mine."),
        ("[The boys|1] lost [their|1] way. It was [theirs|1].", "The boys lost the boys' way. It was the boys'."),
        ("[James|1] can’t find [his|1] hat.", "James can’t find James’s hat."),
        ("[A dog|1] barked. [It|1] ran, so I fed [it|1].", "A dog barked. The dog ran, so I fed the dog."),
        ("[Ann|1] says [she|1]'ll go. [She|1]'s well.", "Ann says Ann will go. Ann's well."),
        ("[Ann|1] knew [she|1]'d won. [She|1]'d go.", "Ann knew Ann had won. Ann would go."),
        ("[Al and Jo|1] say [they|1]'re in.", "Al and Jo say Al and Jo are in."),
        ("[Al|1] met [[his|1] aunt|2]. [She|2] left.", "Al met Al's aunt. Al's aunt left."),
        ("[A man who sold hats|1] came. [He|1] sat.", "A man who sold hats came. The man sat."),
        ("[My boss|1], [Jo Lee|1], came. [Jo|1] said [she|1] won.", "My boss, Jo Lee, came. Jo said Jo Lee won."),
        ("[Ann\nLee|1] came. I SAW [HER|1] THERE.", "Ann\nLee came. I SAW ANN LEE THERE."),
        ("[Alex|1] said [they|1] had won.", "Alex said Alex had won."),
        ("[The boys|1] sat. Al gave [them|1] [their|1] tea.", "The boys sat. Al gave the boys their tea."),
    ],
)
def test_rewriting(text, wanted):
    assert rewritten(text) == wanted
    assert rewritten(text, confidence=0.5) == marked(text).text


@pytest.mark.parametrize(
    "text",
    [
        "[Ann|1] blamed [herself|1].",
        "[Alex|1] says [they|1] are late.",
        "[Everyone|1] took [their|1] seat.",
        "[Ann|1] is late, isn't [she|1]?",
        "[The user|1] may do as [he|1] or [she|1] likes, see example.org/[his|1].",
        '"[My aunt|1] is here," Al said. [She|1] waved.',
        '"[I|1] am late," said [Ann|1].',
    ],
)
def test_what_rewriting_leaves_alone(text):
    assert rewritten(text) == marked(text).text
