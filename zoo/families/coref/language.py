"""Whether a text is English. Names are left out of the question, since English texts have names from everywhere."""

import regex

from zoo.data.languages import NO_LANGUAGE, language_probabilities
from zoo.families.coref.text import word_set

NOT_ENGLISH = "This resolver reads only English. Texts in another language, which get no clusters"
# Common in English, and in no other language that is written in these letters.
TELLING_WORDS = word_set(
    """the and that this these those with from they them their she his him its it you your our were been have has would
    could should said says what which who when where why how there then than because about after before into not but are
    did does didn doesn isn wasn very some any one two out up himself herself themselves of"""
)
# These are English too, but each is also a word of some other language.
SHARED_WORDS = word_set("s t a an i he her we me my is was had to in on at as so no by for be do us or if will can all")
WORD = regex.compile(r"[\p{L}\p{M}]+")
ADDRESS = regex.compile(r"(?:https?://|www\.|[@#])\S+")
LATIN = regex.compile(r"\p{Latin}")
SAMPLES, SAMPLE_CHARACTERS = 5, 400
TELLING_FRACTION, SHARED_FRACTION = 0.15, 0.3
# How many times likelier than English another language must be.
ODDS = 20.0
# The identifier often calls English Nigerian Pidgin.
ENGLISH = ("en", "pcm")


def is_english(text: str) -> bool:
    """A text that is too short to tell counts as English."""
    step = max(SAMPLE_CHARACTERS, len(text) // SAMPLES + 1)
    samples = [text[start : start + SAMPLE_CHARACTERS] for start in range(0, len(text), step)]
    words = WORD.findall(ADDRESS.sub(" ", ("" if step == SAMPLE_CHARACTERS else " ").join(samples)))
    function_words = TELLING_WORDS | SHARED_WORDS
    plain = [word.lower() for word in words if not word.istitle() or word.lower() in function_words]
    telling, shared = (sum(word in listed for word in plain) for listed in (TELLING_WORDS, SHARED_WORDS))
    latin = [word for word in plain if LATIN.match(word)]
    # A script without spaces has a whole clause in each run of letters.
    size = len(latin) + sum(1 + len(word) // 8 for word in plain if not LATIN.match(word))
    if telling and telling + shared / 2 >= TELLING_FRACTION * size and telling + shared >= SHARED_FRACTION * size:
        return True
    if 2 * len(latin) < size:
        return False
    if len(plain) < 2:
        return True
    # Names would mislead the identifier, but a German noun has a capital too. So both readings must be foreign.
    return any(_may_be_english(" ".join(each)) for each in (plain, words))


def _may_be_english(text: str) -> bool:
    probabilities = language_probabilities(text)
    language, probability = next(iter(probabilities.items()))
    return language == NO_LANGUAGE or probability < ODDS * max(probabilities.get(code, 0.0) for code in ENGLISH)
