"""A model's card as HTML for the page.

Anyone may have written the card, so its raw HTML is shown as text, its links lead only to web pages or to its own
headings, and it loads no picture.
"""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from zoo.artifacts.manifest import CURVE

# The Hub's metadata at the start and the checksum at the end are not for readers.
UNSHOWN = re.compile(r"\A---\r?\n.*?\n---\r?\n|<!-- nlp-zoo card \w+ -->\s*\Z", re.DOTALL)
# Keeps a heading from taking the id of one of the page's own elements.
ANCHOR_PREFIX = "card-"


class CardRenderer(RendererHTML):
    """markdown-it calls the method that is named after a token's type."""

    def heading_open(self, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
        anchor = re.sub(r"[^\w -]", "", tokens[index + 1].content.lower()).replace(" ", "-")
        return f'<{tokens[index].tag} id="{ANCHOR_PREFIX}{anchor}">'

    def link_open(self, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
        address = str(tokens[index].attrs["href"])
        if address.startswith("#"):
            return f'<a href="#{ANCHOR_PREFIX}{escape(address[1:])}">'
        if address.lower().startswith(("http://", "https://")):
            return f'<a href="{escape(address)}" rel="noreferrer">'
        return "<a>"

    def image(self, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
        """The page fetches the curve itself, since an image's own request cannot carry the key."""
        description = escape(self.renderInlineAsText(tokens[index].children, options, env))
        return f'<img data-curve alt="{description}">' if tokens[index].attrs["src"] == CURVE else description

    def th_open(self, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
        """A cell's alignment is left out: it is an inline style, which the page's security policy forbids."""
        return f"<{tokens[index].tag}>"

    td_open = th_open


def card_html(markdown: str) -> str:
    parser = MarkdownIt("js-default", {"html": False}, renderer_cls=CardRenderer)
    return str(parser.render(UNSHOWN.sub("", markdown)))
