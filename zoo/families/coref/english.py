"""The English words that the resolvers know by name. Saved models rely on exactly these."""


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


# A pronoun's kind is its place here, counted from 1.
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
# The course's list, on which its figures for the rules depend. It lacks "my" and the reflexives.
RULE_PRONOUNS = _words(
    "i me mine you your yours she her hers he him his it its they them their theirs this those these that we our us "
    "ours"
)
ABBREVIATIONS = "mr mrs ms dr st prof rev gen col capt lt sgt sen rep gov jr sr mt messrs mme inc corp co ltd vs etc"
TITLES = _words("mr mrs ms dr st miss sir lady lord madame mme aunt uncle captain king queen president professor")
DETERMINERS = _words("the a an this that these those his her its their my your our some every each another")
# In a noun phrase, the head comes before the first of these.
AFTER_HEAD = _words(", ( ; : -- \u2014 of in on at with from for to by about who whom whose which that where as than")
