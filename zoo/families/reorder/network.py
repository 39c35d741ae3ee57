"""A pointer network (Vinyals et al. 2015): a transformer reads a bag of words, then points at them one after another.

One stack of blocks does both jobs. The bag has no positions and attends only to itself. Each step attends to the steps
before it and to the words that are still in the bag. The blocks use:

- RMSNorm (Zhang and Sennrich 2019), before attention and before the feed-forward layer
- ALiBi (Press et al. 2022) among the steps, beside learned positions
- SwiGLU (Shazeer 2020)
- a value residual (Zhou et al. 2024)
- spatial dropout (Tompson et al. 2015)
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from zoo.families.reorder.config import PointerNetworkSettings
from zoo.families.reorder.features import WORD, NGramCounts
from zoo.families.reorder.ngram_scorer import AttentionBias, NGramScorer
from zoo.nn.layers import random_normal, spatial_dropout
from zoo.nn.products import kept_projection

EPSILON = 1e-6
STEEPEST_SLOPE = 1.0
# From queries, keys and values [..., heads, head width] to what each query attends to.
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]


class TransformerBlock(nn.Module):
    """A pre-norm transformer block: self-attention, then a feed-forward layer."""

    def __init__(self, settings: PointerNetworkSettings) -> None:
        super().__init__()
        self._heads, self._dropout = settings.heads, settings.dropout
        self._swiglu, self._value_residual = settings.gated, settings.first_values
        self.qkv_proj = nn.Linear(settings.width, 3 * settings.width, bias=False)
        self.out_proj = nn.Linear(settings.width, settings.width, bias=False)
        up_width = 2 * settings.hidden_width if settings.gated else settings.hidden_width
        self.up_proj = nn.Linear(settings.width, up_width, bias=False)
        self.down_proj = nn.Linear(settings.hidden_width, settings.width, bias=False)
        nn.init.zeros_(self.out_proj.weight)
        nn.init.zeros_(self.down_proj.weight)

    def forward(self, states: Tensor, attend: Attention, first_values: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The new states [..., width], and the first block's values if there is a value residual."""
        queries, keys, values = _project(self.qkv_proj, rms_norm(states)).unflatten(-1, (3, self._heads, -1)).unbind(-3)
        if first_values is not None:
            values = values + first_values
        elif self._value_residual:
            first_values = values
        update = _project(self.out_proj, attend(queries, keys, values).flatten(-2))
        states = states + spatial_dropout(update, self._dropout, self.training)
        update = _project(self.down_proj, self._activation(_project(self.up_proj, rms_norm(states))))
        return states + spatial_dropout(update, self._dropout, self.training), first_values

    def _activation(self, hidden: Tensor) -> Tensor:
        if not self._swiglu:
            return nn.functional.gelu(hidden)
        gates, passed = hidden.chunk(2, dim=-1)
        return nn.functional.silu(gates) * passed


def _project(layer: nn.Linear, states: Tensor) -> Tensor:
    """Only a search runs in inference mode, and there the weights stay the same for long enough to be packed."""
    if torch.is_inference_mode_enabled() and states.ndim == 2:
        return kept_projection(layer.weight)(states)
    return nn.functional.linear(states, layer.weight)


def attention(bias: Tensor, *parts: Tensor) -> Tensor:
    """Attention within whole sequences. `parts` are queries, keys and values [batch, positions, heads, head width]."""
    queries, keys, values = (part.transpose(1, 2) for part in parts)
    if queries.is_cpu and queries.requires_grad:
        # On sentences this short, the fused kernel's backward pass is six times slower in bfloat16.
        attended = torch.add(bias, queries @ keys.mT, alpha=queries.shape[3] ** -0.5).softmax(dim=3) @ values
    else:
        attended = nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
    return attended.transpose(1, 2)


def run_blocks(blocks: nn.ModuleList, states: Tensor, attentions: Sequence[Attention]) -> Tensor:
    """The normalised states after every block, each with its own of the `attentions`."""
    first_values = None
    for block, attend in zip(blocks, attentions, strict=True):
        states, first_values = block(states, attend, first_values)
    return rms_norm(states)


class _RmsNorm(torch.autograd.Function):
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


def rms_norm(states: Tensor) -> Tensor:
    if states.is_cpu:
        return _RmsNorm.apply(states)  # type: ignore[no-any-return]
    return nn.functional.rms_norm(states, states.shape[-1:], eps=EPSILON)


class OrderScores(NamedTuple):
    """The log probability [batch] of an order, and the n-gram scorer's affinities if there is one."""

    log_probability: Tensor
    affinities: Tensor | None


class PointerNetwork(nn.Module):
    """Gives the probability of an order of words. `PointerScorer` runs it one step at a time."""

    # Set after building, where there is an n-gram scorer. They are not trained, and are not in the state dict.
    counts: NGramCounts

    def __init__(self, sizes: Sequence[int], settings: PointerNetworkSettings) -> None:
        super().__init__()
        self.settings = settings
        self.feature_embeddings = nn.ParameterList(
            random_normal(size, settings.embedding_width, deviation=0.1) for size in sizes
        )
        self.bag_proj, self.step_proj = (
            nn.Linear(settings.embedding_width, settings.width, bias=False) for _ in range(2)
        )
        # The first row of `starts` begins a sentence, and the second a span cropped from one.
        self.starts, self.positions, self.remaining = (
            nn.Parameter(random_normal(rows, settings.width, deviation=0.1))
            for rows in (2, settings.max_words, settings.max_words)
        )
        self.blocks = nn.ModuleList(TransformerBlock(settings) for _ in range(settings.layers))
        self.query, self.key = (nn.Linear(settings.width, settings.width, bias=False) for _ in range(2))
        orders = len(settings.least_counts)
        self.ngram_scorer = NGramScorer(settings.width, orders, settings.matching) if orders else None
        self.attention_bias = AttentionBias(settings.width, settings.heads, orders) if settings.guided else None

    def embed(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """For `features` [batch, words, columns]: each word as a member of the bag, and as the word just placed."""
        rows = sum(map(nn.functional.embedding, features.unbind(2), self.feature_embeddings), self.starts.new_zeros(()))
        rows = nn.functional.dropout(rows, self.settings.dropout, self.training)
        return self.bag_proj(rows), self.step_proj(rows)

    def position_embeddings(self, steps: Tensor | int, counts: Tensor | int) -> Tensor:
        """The position of each of the `steps`, counted from both ends of a sentence of `counts` words."""
        return self.positions[steps] + self.remaining[counts - 1 - steps]

    def alibi_slopes(self) -> Tensor:
        """How much each head's attention to an earlier step falls with each step between them."""
        heads = torch.arange(self.settings.heads, device=self.starts.device)
        slopes: Tensor = STEEPEST_SLOPE * 2.0 ** (-6 * heads / len(heads))
        # The last head sees near and far alike.
        slopes[-1] = 0
        return slopes

    def keys(self, bag: Tensor) -> Tensor:
        keys: Tensor = self.key(bag).mT * self.settings.width**-0.5
        return keys

    def point(self, steps: Tensor, keys: Tensor, allowed: Tensor, ngram_logits: Tensor | float) -> Tensor:
        """Log probabilities [batch, steps, words], over the `allowed` words."""
        logits: Tensor = (self.query(steps) @ keys).float() + ngram_logits
        return logits.masked_fill(~allowed, -torch.inf).log_softmax(dim=2)

    def forward(
        self, features: Tensor, identities: Tensor, is_span: bool = False, word_ids: Tensor | None = None
    ) -> OrderScores:
        """Score the order in which the words are given. Equal words share `identities`.

        `word_ids` are for looking up n-grams, where word dropout has hidden some in `features`.
        """
        batch, count = identities.shape
        bag, placed = self.embed(features)
        # The last word has no choice, so it needs no step.
        start = self.starts[1] if is_span else self.starts[0]
        steps = torch.cat([start.expand(batch, 1, -1), placed[:, :-2]], dim=1)
        index = torch.arange(count, device=bag.device)
        steps = steps + self.position_embeddings(index[:-1], count)

        # The sequence is the bag and then the steps. The bias holds the masks, and ALiBi among the steps.
        left, distance = index[:-1, None] <= index, index[:-1, None] - index[:-1]
        bias = bag.new_full((1, self.settings.heads, 2 * count - 1, 2 * count - 1), -torch.inf)
        bias[..., :count, :count] = 0
        bias[..., count:, :count].masked_fill_(left, 0)
        bias[..., count:, count:] = (-self.alibi_slopes()[:, None, None] * distance).masked_fill(
            distance < 0, -torch.inf
        )
        if self.ngram_scorer:
            words = features[:, :, WORD].long() if word_ids is None else word_ids
            pairs, levels = self.counts.pairs(words), self.counts.following(self.counts.contexts(words)[:, :-1], words)
            # The first step has no word before it.
            context = nn.functional.pad(levels.diagonal(dim1=1, dim2=2).mT, (0, 0, 1, -1))
        if self.attention_bias:
            ngram_bias = torch.cat(
                [self.attention_bias.within_bag(pairs), self.attention_bias.towards_bag(levels)], dim=2
            )
            steps, bias = (
                steps + self.attention_bias.step_input(context),
                bias + nn.functional.pad(ngram_bias, (0, count - 1)),
            )
        attentions = [partial(attention, bias)] * len(self.blocks)
        states = run_blocks(self.blocks, torch.cat([bag, steps], dim=1).to(bag.dtype), attentions)

        (bag, steps), left = states.split([count, count - 1], dim=1), left.expand(batch, -1, -1)
        ngram_logits: Tensor | float = 0.0
        affinities = None
        if self.ngram_scorer:
            bag_scores = self.ngram_scorer.read(bag, words, pairs, identities)
            last = torch.cat([bag_scores.opening, bag_scores.affinities[:, :, :-2]], dim=2)
            ngram_logits, affinities = (
                self.ngram_scorer(bag_scores, steps, left, levels, context, last),
                bag_scores.affinities,
            )
        log_probabilities = self.point(
            steps, self.keys(bag), first_copies(left, earlier_copies(identities)), ngram_logits
        )
        return OrderScores(log_probabilities.diagonal(dim1=1, dim2=2).sum(dim=1), affinities)


def earlier_copies(identities: Tensor) -> Tensor:
    """For each word of `identities` [batch, words], the position of the nearest equal word before it, or its own."""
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
