"""Splitting one word into WordPiece tokens (Wu et al. 2016).

The `tokenizers` library does the same, but it installs the Hub client too, which a small deployment has no room for.
"""

from collections.abc import Mapping


def word_pieces(word: str, ids: Mapping[str, int], unknown: int) -> list[int]:
    """The longest piece that fits, again and again. A word with a part that no piece covers is one unknown token."""
    pieces, start = [], 0
    while start < len(word):
        prefix = "##" if start else ""
        for end in range(len(word), start, -1):
            if (piece := ids.get(prefix + word[start:end])) is not None:
                break
        else:
            return [unknown]
        pieces.append(piece)
        start = end
    return pieces
