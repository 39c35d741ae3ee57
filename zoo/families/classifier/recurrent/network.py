"""The recurrent classifier's network.

Embeddings with spatial dropout (Tompson et al. 2015) feed a BiLSTM and an optional BiGRU. Their states are reduced by
attention pooling (Raffel and Ellis 2015), mean and max pooling, and capsules with dynamic routing (Sabour, Frosst and
Hinton 2017). Padding never changes a result.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from zoo.batching import Limits
from zoo.families.classifier.network import MultiHeadNetwork
from zoo.families.classifier.recurrent.config import RecurrentSettings
from zoo.families.classifier.recurrent.packed import pool_packed
from zoo.nn.layers import POOLINGS, BidirectionalRNN, by_length, padding_mask, spatial_dropout

# Each call steps through time anew, so a recurrent layer would rather have some padding than small groups.
# Prediction sorts many more texts at once, and is fastest with groups that stay in the processor's cache.
TRAINING_LIMITS, PREDICTING_LIMITS = Limits(8192, 400), Limits(2048, 100)
# For fewer texts than this, torch's fused kernel is quicker than our own steps.
PACKED_TEXTS = 64
# A CPU keeps a kernel in memory for each shape of batch, so a prediction's steps are padded to a multiple of this.
STEP_MULTIPLE = 8


class AttentionPooling(nn.Module):
    """A weighted mean of padded states [batch, time, width], whose weights are learned."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        weights = self.score(states)[:, :, 0].tanh().masked_fill(~mask, -torch.inf).softmax(dim=1)
        pooled: Tensor = (weights[:, None] @ states)[:, 0]
        return pooled


class Capsules(nn.Module):
    """Routing by agreement (Sabour, Frosst and Hinton 2017), reduced to one number."""

    def __init__(self, input_width: int, count: int, width: int, rounds: int) -> None:
        super().__init__()
        self.count, self.rounds = count, rounds
        self.votes = nn.Linear(input_width, count * width, bias=False)
        self.reduce = nn.Linear(count * width, 1)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        # [batch, capsule, time, width]; padding votes zeros.
        votes = (self.votes(states) * mask[:, :, None]).unflatten(2, (self.count, -1)).transpose(1, 2)
        agreement = torch.zeros_like(votes[..., :1])
        for _ in range(self.rounds):
            total = (agreement.softmax(dim=1) * votes).sum(dim=2, keepdim=True)
            size = total.square().sum(dim=3, keepdim=True)
            capsules = total * (size + 1e-7).sqrt() / (1 + size)
            agreement = agreement + (votes * capsules).sum(dim=3, keepdim=True)
        reduced: Tensor = self.reduce(capsules.flatten(1))
        return reduced


class RecurrentNetwork(MultiHeadNetwork):
    def __init__(self, tokens: int, shape: RecurrentSettings, logits: int) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Parameter(torch.empty(tokens, shape.embedding_width))
        self.layers = nn.ModuleList([BidirectionalRNN(nn.LSTM, shape.embedding_width, shape.lstm_width)])
        widths = [2 * shape.lstm_width]
        if shape.gru_width:
            self.layers.append(BidirectionalRNN(nn.GRU, widths[0], shape.gru_width))
            widths.append(2 * shape.gru_width)
        self.attentions = nn.ModuleList(map(AttentionPooling, widths if shape.attention else []))
        self.capsules = (
            Capsules(widths[-1], shape.capsules, shape.capsule_width, shape.routing) if shape.capsules else None
        )
        self.feature_mean, self.feature_deviation = nn.Buffer(torch.zeros(2)), nn.Buffer(torch.ones(2))
        pooled = widths[-1] * len(shape.pooling)
        if shape.attention:
            pooled += sum(widths)
        if shape.capsules:
            pooled += 1
        if shape.features:
            pooled += len(self.feature_mean)
        self.head = nn.Sequential(
            nn.Linear(pooled, shape.head_width),
            nn.ReLU(),
            nn.BatchNorm1d(shape.head_width) if shape.batch_norm else nn.Identity(),
            nn.Dropout(shape.head_dropout),
        )
        self.output = nn.Linear(shape.head_width, logits)

    def forward(self, texts: Sequence[Sequence[int]], features: Tensor) -> Tensor:
        table: Tensor = self.embedding
        if self.training and table.requires_grad:
            # Only the batch's own rows, so that their gradient is gathered once and not for each group.
            used, places = np.unique(np.fromiter(itertools.chain(*texts), np.int64), return_inverse=True)
            texts = np.split(places, np.cumsum([len(text) for text in texts[:-1]]))  # type: ignore[assignment]
            table = table[torch.from_numpy(used).to(table.device)]
        # The recurrent kernels are no faster in half precision at these widths.
        with torch.autocast(table.device.type, enabled=False):
            limits = TRAINING_LIMITS if self.training else PREDICTING_LIMITS
            lstm_only = table.is_cpu and not (self.shape.gru_width or self.capsules)
            if lstm_only and len(texts) >= PACKED_TEXTS and not (self.training or torch.is_grad_enabled()):
                pooled = pool_packed(self, texts)
            else:
                pooled = by_length(texts, lambda *group: self.pool(table, *group), table.device, limits)
            pooled = nn.functional.dropout(pooled, self.shape.pooled_dropout, self.training)
            if self.shape.features:
                pooled = torch.cat([pooled, (features - self.feature_mean) / self.feature_deviation], dim=1)
            logits: Tensor = self.output(self.head(pooled))
        return logits

    def pool(self, table: Tensor, ids: Tensor, lengths: Tensor) -> Tensor:
        if ids.is_cpu and not (self.training or torch.is_grad_enabled() or torch.compiler.is_compiling()):
            ids = nn.functional.pad(ids, (0, -ids.shape[1] % STEP_MULTIPLE))
        states, mask = nn.functional.embedding(ids, table), padding_mask(lengths, ids.shape[1])
        states = spatial_dropout(states, self.shape.channel_dropout, self.training)
        parts = []
        for layer, attention in itertools.zip_longest(self.layers, self.attentions):
            states = layer(states, lengths)
            if attention:
                parts.append(attention(states, mask))
        parts += [POOLINGS[name](states, mask) for name in self.shape.pooling]
        if self.capsules:
            parts.append(self.capsules(states, mask))
        return torch.cat(parts, dim=1)
