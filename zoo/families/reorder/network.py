"""A transformer that reads a bag of words, and then points at them one after another.

One stack of layers does both jobs. The bag has no positions and sees only itself. Each step sees the steps before it
and the words that are still in the bag.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from zoo.families.reorder.config import Shape

# A head's attention to an earlier step falls by its slope with each step between them; the last head's does not.
STEEPEST_SLOPE = 1.0
Cache = tuple[Tensor, Tensor]


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self._heads, self._dropout = shape.heads, shape.dropout
        self.asking = nn.Linear(shape.width, 3 * shape.width, bias=False)
        self.answering = nn.Linear(shape.width, shape.width, bias=False)
        self.widening = nn.Linear(shape.width, shape.hidden_width, bias=False)
        self.narrowing = nn.Linear(shape.hidden_width, shape.width, bias=False)
        nn.init.zeros_(self.answering.weight)
        nn.init.zeros_(self.narrowing.weight)

    def forward(self, states: Tensor, bias: Tensor | None, cache: Cache | None = None, start: int = 0) -> Tensor:
        """`states` is [batch, places, width]. With a `cache`, they join it at `start` and attend to all up to there."""
        parts = self.asking(_normalized(states)).unflatten(2, (3, self._heads, -1)).unbind(2)
        queries, keys, values = (part.transpose(1, 2) for part in parts)
        if cache:
            stop = start + states.shape[1]
            cache[0][:, :, start:stop], cache[1][:, :, start:stop] = keys, values
            keys, values = (part[:, :, :stop] for part in cache)
        attended = nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
        states = states + self._dropped(self.answering(attended.transpose(1, 2).flatten(2)))
        return states + self._dropped(self.narrowing(nn.functional.gelu(self.widening(_normalized(states)))))

    def _dropped(self, states: Tensor) -> Tensor:
        return nn.functional.dropout(states, self._dropout, self.training)


class Network(nn.Module):
    def __init__(self, sizes: Sequence[int], shape: Shape) -> None:
        super().__init__()
        self.shape, self._sizes = shape, sizes
        self.features = nn.ParameterList(torch.randn(size, shape.embedding_width) * 0.1 for size in sizes)
        self.in_bag, self.placed = (nn.Linear(shape.embedding_width, shape.width, bias=False) for _ in range(2))
        # The first row of `starts` begins a sentence, and the second a stretch cut out of one.
        self.starts, self.positions, self.remaining = (
            nn.Parameter(torch.randn(rows, shape.width) * 0.1) for rows in (2, shape.max_words, shape.max_words)
        )
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))
        self.query, self.key = (nn.Linear(shape.width, shape.width, bias=False) for _ in range(2))

    def embed(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """For `features` [batch, words, columns]: each word as a member of the bag, and as the word just placed."""
        rows = sum(map(nn.functional.embedding, features.unbind(2), self.features), self.starts.new_zeros(()))
        rows = nn.functional.dropout(rows, self.shape.dropout, self.training)
        return self.in_bag(rows), self.placed(rows)

    def places(self, count: int) -> Tensor:
        """What each step of a sentence of `count` words is told of how far it has come, [count, width]."""
        return self.positions[:count] + self.remaining[:count].flip(0)

    def slopes(self) -> Tensor:
        heads = torch.arange(self.shape.heads, device=self.starts.device)
        slopes: Tensor = STEEPEST_SLOPE * 2.0 ** (-6 * heads / len(heads)) * (heads < len(heads) - 1)
        return slopes

    def keys(self, bag: Tensor) -> Tensor:
        keys: Tensor = self.key(_normalized(bag)).mT * self.shape.width**-0.5
        return keys

    def point(self, steps: Tensor, keys: Tensor, allowed: Tensor) -> Tensor:
        """Log probabilities [batch, steps, words], over the `allowed` words."""
        logits: Tensor = (self.query(_normalized(steps)) @ keys).float()
        return logits.masked_fill(~allowed, -torch.inf).log_softmax(dim=2)

    def forward(self, features: Tensor, identities: Tensor, is_stretch: bool = False) -> Tensor:
        """The log probability [batch] of the order in which the words are given. Equal words share `identities`."""
        batch, count = identities.shape
        bag, placed = self.embed(features)
        # The last word has no choice, so it needs no step.
        steps = torch.cat([self.starts[int(is_stretch)].expand(batch, 1, -1), placed[:, :-2]], dim=1)
        states = torch.cat([bag, steps + self.places(count)[:-1]], dim=1).to(bag.dtype)

        index = torch.arange(count, device=states.device)
        left, back = index[:-1, None] <= index, index[:-1, None] - index[:-1]
        bias = states.new_full((1, self.shape.heads, 2 * count - 1, 2 * count - 1), -torch.inf)
        bias[..., :count, :count] = 0
        bias[..., count:, :count].masked_fill_(left, 0)
        bias[..., count:, count:] = (-self.slopes()[:, None, None] * back).masked_fill(back < 0, -torch.inf)
        for block in self.blocks:
            states = block(states, bias)

        allowed = first_copies(left.expand(batch, -1, -1), earlier_copies(identities))
        found = self.point(states[:, count:], self.keys(states[:, :count]), allowed)
        return found.diagonal(dim1=1, dim2=2).sum(dim=1)


def earlier_copies(identities: Tensor) -> Tensor:
    """For each word of `identities` [batch, words], the place of the nearest equal word before it, or its own."""
    index = torch.arange(identities.shape[1], device=identities.device)
    before = (identities[:, :, None] == identities[:, None]) & (index < index[:, None])
    nearest = torch.where(before, index, -1).amax(dim=2)
    return torch.where(nearest < 0, index, nearest)


def first_copies(left: Tensor, copies: Tensor) -> Tensor:
    """Of the words `left` [batch, rows, words], those that may come next.

    Equal words are used in order, so each distinct sentence can be made in only one way and gets all its probability.
    """
    is_first = copies == torch.arange(copies.shape[1], device=copies.device)
    return left & (is_first[:, None] | ~left.gather(2, copies[:, None].expand_as(left)))


def _normalized(states: Tensor) -> Tensor:
    return nn.functional.rms_norm(states, states.shape[-1:], eps=1e-6)
