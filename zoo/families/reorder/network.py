"""A transformer that reads a bag of words, and then points at them one after another.

One stack of layers does both jobs. The bag has no positions and sees only itself. Each step sees the steps before it
and the words that are still in the bag.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from zoo.families.reorder.config import Shape
from zoo.families.reorder.counts import Counts
from zoo.families.reorder.weighing import Weigher
from zoo.families.reorder.words import WORD

# A head's attention to an earlier step falls by its slope with each step between them; the last head's does not.
STEEPEST_SLOPE = 1.0
EPSILON = 1e-6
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
        parts = self.asking(normalized(states)).unflatten(2, (3, self._heads, -1)).unbind(2)
        queries, keys, values = (part.transpose(1, 2) for part in parts)
        if cache:
            stop = start + states.shape[1]
            cache[0][:, :, start:stop], cache[1][:, :, start:stop] = keys, values
            keys, values = (part[:, :, :stop] for part in cache)
        if bias is not None and states.is_cpu and queries.requires_grad:
            # On sentences this short, the fused kernel's backward pass is six times slower in bfloat16.
            attended = torch.add(bias, queries @ keys.mT, alpha=queries.shape[3] ** -0.5).softmax(dim=3) @ values
        else:
            attended = nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
        states = states + self._dropped(self.answering(attended.transpose(1, 2).flatten(2)))
        return states + self._dropped(self.narrowing(nn.functional.gelu(self.widening(normalized(states)))))

    def _dropped(self, states: Tensor) -> Tensor:
        """A sentence loses the same channels at every place, which needs far fewer random numbers."""
        if not (self.training and self._dropout):
            return states
        return states * nn.functional.dropout(torch.ones_like(states[:, :1]), self._dropout)


class Network(nn.Module):
    # A network with a weigher is given these once it is built. They are not trained, and are saved in their own way.
    counts: Counts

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
        self.weigher = Weigher(shape.width, len(shape.least_counts)) if shape.least_counts else None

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
        keys: Tensor = self.key(bag).mT * self.shape.width**-0.5
        return keys

    def point(self, steps: Tensor, keys: Tensor, allowed: Tensor, weighed: Tensor | float) -> Tensor:
        """Log probabilities [batch, steps, words], over the `allowed` words."""
        logits: Tensor = (self.query(steps) @ keys).float() + weighed
        return logits.masked_fill(~allowed, -torch.inf).log_softmax(dim=2)

    def forward(
        self, features: Tensor, identities: Tensor, is_stretch: bool = False, counted: Tensor | None = None
    ) -> Tensor:
        """The log probability [batch] of the order in which the words are given. Equal words share `identities`.

        `counted` are the words' ids, where some were dropped from `features`.
        """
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

        (bag, steps), left = normalized(states).split([count, count - 1], dim=1), left.expand(batch, -1, -1)
        weighed: Tensor | float = 0.0
        if self.weigher:
            words = features[:, :, WORD].long() if counted is None else counted
            known = self.weigher.read(bag, words, self.counts.pairs(words), identities)
            levels = self.counts.following(self.counts.contexts(words)[:, :-1], words)
            # The first step has no word before it.
            context = nn.functional.pad(levels.diagonal(dim1=1, dim2=2).mT, (0, 0, 1, -1))
            last = nn.functional.pad(known.affinities, (0, 0, 1, -2))
            weighed = self.weigher(known, steps, left, levels, context, last)
        found = self.point(steps, self.keys(bag), first_copies(left, earlier_copies(identities)), weighed)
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


class _Normalizing(torch.autograd.Function):
    """RMS normalisation. torch's own goes through many steps in float32 on a CPU, and takes four times as long."""

    @staticmethod
    def forward(context: Any, states: Tensor) -> Tensor:
        squares = torch.linalg.vector_norm(states, dim=-1, keepdim=True).square()
        scale = (squares / states.shape[-1] + EPSILON).rsqrt()
        context.save_for_backward(scaled := states * scale, scale)
        return scaled  # type: ignore[no-any-return]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        scaled, scale = context.saved_tensors
        along = (gradient * scaled).sum(dim=-1, keepdim=True) / scaled.shape[-1]
        return torch.addcmul(gradient, scaled, along, value=-1).mul_(scale)


def normalized(states: Tensor) -> Tensor:
    if states.is_cpu:
        return _Normalizing.apply(states)  # type: ignore[no-any-return]
    return nn.functional.rms_norm(states, states.shape[-1:], eps=EPSILON)
