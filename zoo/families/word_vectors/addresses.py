"""Taking links, e-mail addresses and handles out of a text, so that no piece of one is read as a word."""

import re

HOST = r"(?<![\w-])(?:[\w-]{1,63}+\.){1,10}"
# Without a scheme or a path, only these endings tell a link from two sentences that lack a space.
USUAL_DOMAINS = "com|net|org|gov|edu|info|biz|io|co|ly|tv|my|id|sg|uk"
ADDRESS = re.compile(
    r"(?:https?:|\b[a-z]{2,10}://|\bwww\.)\S*"
    r"|\b(?:https?|www)\b"
    rf"|{HOST}(?:[a-z]{{2,3}}/\S+|(?:{USUAL_DOMAINS})\b(?:/\S*)?)"
    r"|(?<![\w.+-])[\w.+-]{1,64}+@[\w-]++(?:\.[\w-]++){1,10}"
    r"|[@\uff20]\w++(?:[.-]\w++){0,10}",
    re.IGNORECASE,
)
MAY_HAVE_ADDRESS = re.compile(r"[@\uff20]|\.[a-zA-Z]|://|[hH][tT][tT][pP]|[wW]{3}")


def without_addresses(text: str) -> str:
    return ADDRESS.sub(" ", text) if MAY_HAVE_ADDRESS.search(text) else text
