"""Two mention-ranking networks (Denis and Baldridge 2008), which score each mention's candidate antecedents.

`FeatureRanker` is a small MLP over Boolean pair features, trained with a max-margin loss (Wiseman et al. 2015).

`NeuralRanker` follows end-to-end coreference resolution (Lee et al. 2017): a BiLSTM, attention-pooled span
representations, and the marginal log-likelihood of the gold antecedents. Its span scoring, which detects mentions,
is bilinear in a span's boundary tokens, with one head for each annotation scheme, and `SpanRescorer` refines it (coarse
to fine, after Lee et al. 2018). It is trained on gold mentions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zoo.families.coref.config import RankerConfig
from zoo.families.coref.features import (
    BASIC_FEATURES,
    MENTION_FEATURES,
    PAIR_FEATURES,
    MentionAttributes,
    basic_features,
    mention_features,
    pair_features,
)
from zoo.families.coref.text import SHAPES
from zoo.families.coref.traits import MENTION_CUES, PAIR_CUES
from zoo.nn.layers import BidirectionalRNN, padding_mask, random_normal, spatial_dropout

MARGIN = 1.0
PAIRS_AT_ONCE = 20_000
SUFFIX_BUCKETS, FEATURE_WIDTH, BOUNDARY_WIDTH = 1000, 16, 64
# About the fraction of spans that are mentions, as a logit.
SPAN_PRIOR = -5.0
ATTENTION_RANGE = 4.0
NOUN_ANTECEDENT_WEIGHT, COARSE_DETECTION_WEIGHT = 0.5, 0.5
# `SpanRescorer` reads this many numbers for each scheme, and no logit beyond this range.
RIVALRY_FEATURES, LOGIT_RANGE = 5, 8.0


class GoldMentions(NamedTuple):
    """A document's mentions, their `candidates` [mentions, candidates] and their true entities."""

    attributes: MentionAttributes
    candidates: Tensor
    entities: Tensor

    def gold_mask(self) -> Tensor:
        """[mentions, 1 + candidates]: which choices are correct. The first is the dummy antecedent, a new entity."""
        right = (self.candidates >= 0) & (self.entities[self.candidates] == self.entities[:, None])
        return torch.cat([~right.any(dim=1, keepdim=True), right], dim=1)


class FeatureRanker(nn.Module):
    def __init__(self, config: RankerConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.Sequential(
            nn.Linear(BASIC_FEATURES, config.pair_width), nn.Tanh(), nn.Linear(config.pair_width, 1)
        )

    def scores(self, attributes: MentionAttributes, rows: Tensor, earlier: Tensor) -> Tensor:
        """[rows, 1 + candidates]"""
        choices = torch.cat([rows[:, None], earlier], dim=1)
        scores: Tensor = self.layers(basic_features(attributes.at(rows[:, None]), attributes.at(choices)).float())
        return scores[..., 0].float().masked_fill(choices < 0, -torch.inf)

    def forward(self, documents: Sequence[GoldMentions]) -> Tensor:
        """The mean loss for a mention."""
        losses = [
            hinge_loss(self.scores(each.attributes, each.attributes.position, each.candidates), each.gold_mask())
            for each in documents
        ]
        return torch.cat(losses).mean()


def hinge_loss(scores: Tensor, gold_mask: Tensor) -> Tensor:
    """For each row, how far its best true choice is from beating its best false one by the margin."""
    best_true, best_false = (scores.masked_fill(wrong, -torch.inf).amax(dim=1) for wrong in (~gold_mask, gold_mask))
    return (MARGIN + best_false - best_true).relu()


def row_groups(earlier: Tensor) -> tuple[Tensor, ...]:
    """The row indexes of `earlier` in chunks, so that the memory for scoring pairs does not grow with the text."""
    return torch.split(torch.arange(len(earlier), device=earlier.device), max(1, PAIRS_AT_ONCE // earlier.shape[1]))


class PassageBatch(NamedTuple):
    """`words` [passages, words, 4] are each word's id, suffix, shape and is-quoted flag. `vectors` are contextual."""

    words: Tensor
    vectors: Tensor
    lengths: Tensor


class TrainingExample(NamedTuple):
    passages: PassageBatch
    gold: GoldMentions
    scheme: int


class SpanRescorer(nn.Module):
    """Corrects the logits of the likeliest spans, as many as there are words, with an MLP that sees their rivals."""

    def __init__(self, state_width: int, schemes: int, config: RankerConfig) -> None:
        super().__init__()
        width = config.rescorer_width
        self.word_proj = nn.Linear(state_width, 3 * width)
        self.span_widths = nn.Parameter(torch.zeros(config.max_mention_words, width))
        self.rivalry_proj = nn.Linear(schemes * RIVALRY_FEATURES, width)
        self.layers = nn.Sequential(
            nn.GELU(), nn.Dropout(config.dropout), nn.Linear(width, width), nn.GELU(), nn.Linear(width, schemes)
        )

    def forward(self, states: Tensor, logits: Tensor) -> Tensor:
        """`logits` are [words, schemes, span widths]."""
        coarse, widths = logits.detach(), logits.shape[2]
        chosen = coarse.amax(dim=1).flatten().topk(len(states)).indices
        first, sizes = chosen // widths, chosen % widths
        last = first + sizes
        starts, ends, inside = self.word_proj(states).float().chunk(3, dim=1)
        totals = nn.functional.pad(inside.cumsum(dim=0), (0, 0, 1, 0))
        mean = (totals.index_select(0, last + 1) - totals.index_select(0, first)) / (sizes[:, None] + 1)
        hidden = starts.index_select(0, first) + ends.index_select(0, last) + mean
        hidden = hidden + self.span_widths.index_select(0, sizes) + self.rivalry_proj(_rivalry(coarse, first, sizes))
        by_span: Tensor = logits.mT.flatten(0, 1).index_add(0, chosen, self.layers(hidden).float())
        return by_span.view(len(states), widths, -1).mT


def _rivalry(logits: Tensor, first: Tensor, sizes: Tensor) -> Tensor:
    """Each span's own score, and the expected numbers of mentions that share its start or its end, or start in it."""
    last, own = first + sizes, logits[first, :, sizes]
    probability, starting = own.sigmoid(), logits.sigmoid().sum(dim=2)
    ending, so_far = torch.zeros_like(starting).index_add(0, last, probability), starting.cumsum(dim=0)
    others = starting[first] - probability, ending[last] - probability, (so_far[last] - so_far[first]).clamp(max=3)
    return torch.cat([2 * own.clamp(-LOGIT_RANGE, LOGIT_RANGE) / LOGIT_RANGE, probability, *others], dim=1)


class MentionContext(nn.Module):
    """A residual BiLSTM over a text's mentions, which tells each of them who else is about."""

    def __init__(self, config: RankerConfig) -> None:
        super().__init__()
        self.lstm = BidirectionalRNN(nn.LSTM, config.width, config.mention_lstm_width)
        self.output = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(2 * config.mention_lstm_width, config.width))

    def forward(self, mentions: Tensor) -> Tensor:
        with torch.autocast(mentions.device.type, enabled=False):
            context = self.lstm(mentions[None].float(), torch.tensor([len(mentions)], device=mentions.device))[0]
        update: Tensor = self.output(context)
        return mentions + update


class NeuralRanker(nn.Module):
    def __init__(self, words: int, encoder_width: int, schemes: int, config: RankerConfig) -> None:
        super().__init__()
        self.config, self.schemes = config, schemes
        tables = (
            (words + 1, config.embedding_width),
            (SUFFIX_BUCKETS, FEATURE_WIDTH),
            (SHAPES, FEATURE_WIDTH),
            (2, FEATURE_WIDTH),
        )
        self.tables = nn.ParameterList(random_normal(*size, deviation=0.3) for size in tables)
        self.input_proj = nn.Linear(encoder_width + sum(width for _, width in tables), config.width)
        self.lstm = BidirectionalRNN(nn.LSTM, config.width, config.lstm_width)
        self.state_width = state_width = config.width + 2 * config.lstm_width

        self.span_hidden = nn.Linear(state_width, config.width)
        self.span_boundaries = nn.Linear(config.width, schemes * 2 * BOUNDARY_WIDTH)
        self.span_inside = nn.Linear(config.width, schemes)
        self.span_width_bias = nn.Parameter(torch.zeros(schemes, config.max_mention_words))
        self.rescorer = SpanRescorer(state_width, schemes, config) if config.rescorer_width else None

        mention_cues, pair_cues = (MENTION_CUES, PAIR_CUES) if config.clustering == "entities" else (0, 0)
        feature_width = MENTION_FEATURES + mention_cues + schemes
        self.attention = nn.Linear(state_width, 1)
        self.mention = nn.Linear(4 * config.lstm_width + state_width + feature_width, config.width)
        self.mention_context = MentionContext(config) if config.mention_lstm_width else nn.Identity()
        self.anaphor_proj, self.antecedent_proj = (nn.Linear(config.width, 2 * config.pair_width) for _ in range(2))
        self.similarity_proj = nn.Linear(config.pair_width, config.pair_width, bias=False)
        # A column for each Boolean feature is its embedding.
        self.features = nn.Linear(PAIR_FEATURES + pair_cues, config.pair_width, bias=False)
        self.pair = nn.Linear(config.pair_width, config.pair_width // 2 + 1)
        self.link, self.new_entity = nn.Linear(config.pair_width // 2 + 1, 1), nn.Linear(config.width, 1)

    def read(self, passages: PassageBatch) -> tuple[Tensor, Tensor]:
        """Each word's state, and logits [words, schemes, span widths] for the spans that begin at it. No padding."""
        states, logits = self._read_coarsely(passages)
        return states, self.rescorer(states, logits) if self.rescorer else logits

    def _read_coarsely(self, passages: PassageBatch) -> tuple[Tensor, Tensor]:
        words, vectors, lengths = passages
        inputs = torch.cat([*map(nn.functional.embedding, words.unbind(2), self.tables), vectors], dim=2)
        inputs = self._dropout(nn.functional.gelu(self.input_proj(self._spatial_dropout(inputs))))
        # The recurrent kernels are no faster in half precision at these widths.
        with torch.autocast(inputs.device.type, enabled=False):
            context = self.lstm(inputs.float(), lengths)
        states = torch.cat([self._dropout(context).to(inputs.dtype), inputs], dim=2)

        hidden, steps = self._spatial_dropout(nn.functional.gelu(self.span_hidden(states))), words.shape[1]
        # A span's score is the product of its start and end vectors, plus the sum of a score for each word in it.
        starts, ends = self.span_boundaries(hidden).unflatten(2, (2, self.schemes, -1)).permute(2, 0, 3, 1, 4)
        inside = self.span_inside(hidden).float().mT * 0.1
        total = inside.cumsum(dim=2)
        spans = (starts @ ends.mT).float() * BOUNDARY_WIDTH**-0.5 + total[:, :, None] - (total - inside)[..., None]
        last = torch.arange(steps, device=words.device)[:, None] + torch.arange(
            self.span_width_bias.shape[1], device=words.device
        )
        band = spans.gather(3, last.clamp(max=steps - 1).expand(*spans.shape[:2], -1, -1)).transpose(1, 2)
        logits = (band + self.span_width_bias + SPAN_PRIOR).masked_fill(
            (last >= lengths[:, None, None])[:, :, None], -torch.inf
        )
        mask = padding_mask(lengths, steps)
        rows = mask.flatten().nonzero()[:, 0]
        return states.flatten(0, 1).index_select(0, rows), logits.flatten(0, 1).index_select(0, rows)

    def embed_mentions(self, states: Tensor, attributes: MentionAttributes, features: Tensor, scheme: int) -> Tensor:
        """Span representations [mentions, width], from the boundary states and attention pooling over the words."""
        sizes = (attributes.last - attributes.first + 1).clamp(max=self.config.max_mention_words)
        owners = torch.repeat_interleave(sizes)
        tokens = torch.arange(len(owners), device=sizes.device) + (attributes.first - sizes.cumsum(0) + sizes)[owners]
        inside = states.index_select(0, tokens)
        weights = (ATTENTION_RANGE * (self.attention(inside).float() / ATTENTION_RANGE).tanh()).exp()
        sums = weights.new_zeros(len(sizes), inside.shape[1] + 1).index_add(
            0, owners, torch.cat([weights, weights * inside], dim=1)
        )
        edges = (
            states.index_select(0, each)[:, : 2 * self.config.lstm_width]
            for each in (attributes.first, attributes.last)
        )
        schemes = (torch.arange(self.schemes, device=sizes.device) == scheme).expand(len(sizes), -1)
        parts = torch.cat([*edges, sums[:, 1:] / sums[:, :1], features, schemes], dim=1)
        return self._dropout(nn.functional.gelu(self.mention(parts)))

    def scores(
        self, mentions: Tensor, antecedents: Tensor, attributes: MentionAttributes, rows: Tensor, earlier: Tensor
    ) -> Tensor:
        """Antecedent logits [rows, 1 + candidates]. The first is the dummy antecedent, which starts a new entity."""
        own, positions = mentions.index_select(0, rows), earlier.clamp_min(0)
        own_part, own_factor = self.anaphor_proj(own)[:, None].chunk(2, dim=2)
        part, factor = (
            each.index_select(0, positions.flatten()).view(*positions.shape, -1) for each in antecedents.chunk(2, 1)
        )
        features = pair_features(attributes.at(rows[:, None]), attributes.at(positions)).to(part.dtype)
        hidden = (own_part + part + self.similarity_proj(own_factor * factor) + self.features(features)).relu()
        links = self.link(self.pair(hidden).relu())[..., 0].masked_fill(earlier < 0, -torch.inf)
        return torch.cat([self.new_entity(own), links], dim=1).float()

    def forward(self, examples: Sequence[TrainingExample]) -> Tensor:
        """The mean loss for a mention."""
        return torch.stack(list(map(self._loss, examples))).mean()

    def _loss(self, example: TrainingExample) -> Tensor:
        (states, logits), (attributes, earlier, _) = self._read_coarsely(example.passages), example.gold
        mentions = self.embed_mentions(states, attributes, mention_features(attributes), example.scheme)
        mentions = self.mention_context(mentions)
        scores = self.scores(mentions, self.antecedent_proj(mentions), attributes, attributes.position, earlier)
        gold_mask = example.gold.gold_mask()
        # A pronoun nearly always has an easy earlier pronoun to link to. It must also find its name or noun, which is
        # all that a short text offers.
        is_noun = nn.functional.pad((attributes.kind[earlier] == 0) & (earlier >= 0), (1, 0), value=True)
        named = (attributes.kind > 0) & (gold_mask & is_noun)[:, 1:].any(dim=1)
        noun_loss = marginal_loss(scores.masked_fill(~is_noun & named[:, None], -torch.inf), gold_mask) * named
        detection_loss = mention_detection_loss(logits[:, example.scheme], attributes)
        if self.rescorer:
            fine_loss = mention_detection_loss(self.rescorer(states, logits)[:, example.scheme], attributes)
            detection_loss = COARSE_DETECTION_WEIGHT * detection_loss + fine_loss
        return (marginal_loss(scores, gold_mask) + NOUN_ANTECEDENT_WEIGHT * noun_loss).mean() + detection_loss / len(
            earlier
        )

    def _dropout(self, states: Tensor) -> Tensor:
        return nn.functional.dropout(states, self.config.dropout, self.training)

    def _spatial_dropout(self, states: Tensor) -> Tensor:
        return spatial_dropout(states, self.config.dropout, self.training)


def mention_detection_loss(logits: Tensor, attributes: MentionAttributes) -> Tensor:
    """Binary cross-entropy, summed over all spans in `logits` [words, span widths], with the mentions as positives."""
    sizes = attributes.last - attributes.first
    chosen = logits[attributes.first, sizes.clamp(max=logits.shape[1] - 1)]
    # A mention that is too long, or crosses from one passage to the next, has no logit.
    reachable = (sizes < logits.shape[1]) & chosen.isfinite()
    return nn.functional.softplus(logits).sum() - torch.where(reachable, chosen, 0).sum()


def marginal_loss(scores: Tensor, gold_mask: Tensor) -> Tensor:
    """For each mention, the negative marginal log-likelihood of all its gold antecedents."""
    return scores.logsumexp(dim=1) - scores.masked_fill(~gold_mask, -torch.inf).logsumexp(dim=1)
