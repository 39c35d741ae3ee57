"""The pointer network as a beam search's scorer: one step at a time, with a KV cache."""

from functools import partial

import torch
from torch import Tensor, nn

from zoo.families.reorder.features import WORD
from zoo.families.reorder.network import PointerNetwork, attention, run_blocks
from zoo.families.reorder.ngram_scorer import BagScores
from zoo.families.reorder.search import Bags, Hypotheses

# A CPU gathers this many keys at a time, so that they stay in its cache.
CPU_KEYS = 2048


class KVCache:
    """One block's keys and values [slots, heads, head width]. They are added at the end, and never move."""

    def __init__(self, keys: Tensor, values: Tensor) -> None:
        self._keys, self._values, self._used = keys, values, 0

    def _add(self, keys: Tensor, values: Tensor) -> None:
        start, self._used = self._used, self._used + len(keys)
        self._keys[start : self._used], self._values[start : self._used] = keys, values

    def attend_within_bags(self, slots: Tensor, real: Tensor, bias: Tensor, *parts: Tensor) -> Tensor:
        """`parts` are the queries, keys and values of the `real` words, laid out as bags by `slots`."""
        self._add(*parts[1:])
        return attention(bias, *(part[slots] for part in parts))[real]

    def attend(self, slots: Tensor, bias: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Each row's head attends to its own `slots` [rows * heads, columns], which count every head as one."""
        self._add(keys, values)
        width, size = queries.shape[2], CPU_KEYS // slots.shape[1] if slots.is_cpu else len(slots)
        all_keys, all_values = self._keys.flatten(0, 1), self._values.flatten(0, 1)
        products = [
            torch.bmm(asking, nn.functional.embedding(seen, all_keys).mT)
            for asking, seen in zip(queries.reshape(-1, 1, width).split(size), slots.split(size), strict=True)
        ]
        weights = torch.add(bias, torch.cat(products)[:, 0], alpha=width**-0.5).softmax(dim=1)
        attended = nn.functional.embedding_bag(slots, all_values, mode="sum", per_sample_weights=weights)
        return attended.view_as(queries)


class PointerScorer:
    """A hypothesis attends to the words that it has left and to its own steps: one slot of the cache for each word.

    That slot is the word's place in the bag, which the whole beam shares, until the word is placed. From then on it is
    the step that read the word. One more slot is for the first step.
    """

    def __init__(self, network: PointerNetwork, bags: Bags, beam: int) -> None:
        self._network, settings, real = network, network.settings, bags.real
        self._words, self._counts = bags.features[:, :, WORD].long(), real.sum(dim=1)
        self._visible, self._used = nn.functional.pad(real, (0, 1), value=True), int(real.sum())
        self._heads, self._slopes = torch.arange(settings.heads, device=real.device), network.alibi_slopes()
        bag, self._placed = network.embed(bags.features)
        size = self._used * (1 + beam), settings.heads, settings.width // settings.heads
        self._caches = [KVCache(bag.new_empty(size), bag.new_empty(size)) for _ in network.blocks]

        slots = real.flatten().cumsum(dim=0).view_as(real) - 1
        self._slots = nn.functional.pad(slots, (0, 1))
        bias = torch.where(real, 0.0, -torch.inf)[:, None, None]
        if network.ngram_scorer:
            pairs = network.counts.pairs(self._words, real)
        if network.attention_bias:
            bias = bias + network.attention_bias.within_bag(pairs)
        attentions = [partial(cache.attend_within_bags, slots, real, bias) for cache in self._caches]
        bag = run_blocks(network.blocks, bag[real], attentions)[slots]
        self._keys = network.keys(bag).mT.contiguous()
        if network.ngram_scorer:
            self._bag = network.ngram_scorer.read(bag, self._words, pairs, bags.identities)

    def __call__(self, rows: Hypotheses) -> Tensor:
        self._slots = self._slots[rows.parents]
        scores = torch.zeros(rows.left.shape, device=rows.left.device)
        # Once only copies of one word are left, a hypothesis never has a choice again.
        free = (rows.allowed.sum(dim=1) > 1).nonzero()[:, 0]
        if len(free):
            newest = rows.orders[free, -1] if rows.orders.shape[1] else -1
            start, self._used = self._used, self._used + len(free)
            self._slots[free, newest] = torch.arange(start, self._used, device=free.device)
            scores[free] = self._step(Hypotheses(*(part[free] for part in rows)), self._slots[free])
        return scores

    def _step(self, rows: Hypotheses, slots: Tensor) -> Tensor:
        network, step = self._network, rows.orders.shape[1]
        states = self._placed[rows.bags, rows.orders[:, -1]] if step else network.starts[0]
        states, bias = states + network.position_embeddings(step, self._counts[rows.bags]), self._alibi(rows)
        if network.ngram_scorer:
            levels, context = self._ngram_levels(rows)
        if network.attention_bias:
            states = states + network.attention_bias.step_input(context)[:, 0]
            bias[:, :, :-1] += network.attention_bias.towards_bag(levels)[:, :, 0] * rows.left[:, None]
        slots = slots[:, None] * len(self._heads) + self._heads[:, None]
        attentions = [partial(cache.attend, slots.flatten(0, 1), bias.flatten(0, 1)) for cache in self._caches]
        states = run_blocks(network.blocks, states, attentions)[:, None]

        ngram_logits: Tensor | float = 0.0
        if network.ngram_scorer:
            bag = BagScores(*(part.index_select(0, rows.bags) for part in self._bag))
            last = self._bag.affinities[rows.bags, :, rows.orders[:, -1], None] if step else bag.opening
            ngram_logits = network.ngram_scorer(bag, states, rows.left[:, None], levels, context, last)
        return network.point(states, self._keys.index_select(0, rows.bags).mT, rows.allowed[:, None], ngram_logits)[
            :, 0
        ]

    def _alibi(self, rows: Hypotheses) -> Tensor:
        """The bias [rows, heads, words + 1] for each slot's age, which also hides the padding."""
        count, step = rows.orders.shape
        countdown = torch.arange(step, -1, -1, dtype=self._slopes.dtype, device=self._slopes.device)
        ages = countdown.new_zeros((count, self._visible.shape[1]))
        ages.scatter_(1, rows.orders, countdown[1:].expand(count, -1))[:, -1] = step
        return torch.where(self._visible[rows.bags, None], -self._slopes[:, None] * ages[:, None], -torch.inf)

    def _ngram_levels(self, rows: Hypotheses) -> tuple[Tensor, Tensor]:
        """The levels of each word coming next [rows, 1, words, orders], and of the last one [rows, 1, orders]."""
        counts, words = self._network.counts, self._words[rows.bags]
        recent = words.gather(1, rows.orders[:, -counts.orders - 1 :])
        before = nn.functional.pad(recent, (counts.orders + 1, 0), value=counts.start).flip(1)[:, None]
        context = counts.following(before[:, :, 1:], before[:, 0, :1])[:, :, 0]
        # The first step has no word before it.
        return counts.following(before, words), context if recent.shape[1] else torch.zeros_like(context)
