"""The AWD-LSTM language model of Merity, Keskar and Socher (2017).

It is a stack of LSTMs with DropConnect on the hidden-to-hidden weights (Wan et al. 2013), variational dropout and
embedding dropout (Gal and Ghahramani 2016), an output layer tied to the embedding (Press and Wolf 2017), and activation
regularisation (AR) with its temporal form (TAR).
"""

import itertools
from collections.abc import Iterable
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor, nn

from zoo.nn.config import EncoderSettings, NetworkSettings
from zoo.nn.layers import spatial_dropout
from zoo.nn.lstm import LayerState, State, run_lstm
from zoo.nn.lstm_inference import infer_lstm
from zoo.nn.output_loss import output_loss
from zoo.nn.products import forget_projections, kept_projection
from zoo.nn.spans import MIN_TOKENS, read_in_spans


class Encoded(NamedTuple):
    """The last layer's states [time, batch, embedding width] after and before output dropout."""

    output: Tensor
    raw: Tensor
    state: State


class WeightDropLstm(nn.Module):
    """An LSTM layer with DropConnect on its hidden-to-hidden weights."""

    def __init__(self, input_width: int, width: int, weight_dropout: float) -> None:
        super().__init__()
        self.width, self.weight_dropout = width, weight_dropout
        self.input_weight = nn.Parameter(torch.empty(4 * width, input_width))
        self.hidden_weight = nn.Parameter(torch.empty(4 * width, width))
        self.input_bias = nn.Parameter(torch.empty(4 * width))
        self.hidden_bias = nn.Parameter(torch.empty(4 * width))

    def forward(self, inputs: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        hidden_weight: Tensor = self.hidden_weight
        if self.training and self.weight_dropout:
            hidden_weight = hidden_weight * _dropout_mask(hidden_weight, hidden_weight.shape, self.weight_dropout)
        return run_lstm(inputs, state, [self.input_weight, hidden_weight, self.input_bias, self.hidden_bias])


class AwdLstmEncoder(nn.Module):
    """Stacked LSTMs, the last as wide as the embedding. Its weights are unset until `initialize` or a load."""

    def __init__(self, vocabulary_size: int, settings: EncoderSettings) -> None:
        super().__init__()
        self.dropout = settings.dropout
        self.embedding = nn.Parameter(torch.empty(vocabulary_size, settings.embedding_width))
        widths = [settings.embedding_width, *[settings.hidden_width] * (settings.layers - 1), settings.embedding_width]
        self.widths = widths[1:]
        self.layers = nn.ModuleList(WeightDropLstm(*pair, self.dropout.weight) for pair in itertools.pairwise(widths))

    def initialize(self) -> None:
        nn.init.uniform_(self.embedding, -0.1, 0.1)
        for layer, width in zip(self.layers, self.widths, strict=True):
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -(width**-0.5), width**-0.5)

    def initial_state(self, batch: int) -> State:
        return [
            (self.embedding.new_zeros(batch, width), self.embedding.new_zeros(batch, width)) for width in self.widths
        ]

    def forward(self, ids: Tensor, state: State | None = None) -> Encoded:
        """Encode `ids` [time, batch], continuing from `state`."""
        state = state or self.initial_state(ids.shape[1])
        if _only_reads(self, self.embedding):
            is_long = ids.shape[1] == 1 and len(ids) >= MIN_TOKENS
            states, state = read_in_spans(self._infer, ids, state) if is_long else self._infer(ids, state)
            return Encoded(states, states, state)
        device = ids.device.type
        states = nn.functional.embedding(ids, self.embedding)
        if self.training and self.dropout.embedding:
            # One draw for each word of the vocabulary, so a dropped word is gone from the whole batch.
            states = states * _dropout_mask(states, (len(self.embedding), 1), self.dropout.embedding)[ids]
        if torch.is_autocast_enabled(device):
            states = states.to(torch.get_autocast_dtype(device))
        next_state = []
        # Autocast is off inside because it would run cuDNN's kernel in float16, whatever type was asked for.
        with torch.autocast(device, enabled=False):
            for index, (layer, layer_state) in enumerate(zip(self.layers, state, strict=True)):
                dropout = self.dropout.hidden if index else self.dropout.input
                states, layer_state = layer(spatial_dropout(states, dropout, self.training, time_axis=0), layer_state)
                next_state.append(layer_state)
        output = spatial_dropout(states, self.dropout.output, self.training, time_axis=0)
        return Encoded(output, states, next_state)

    def _infer(self, ids: Tensor, state: State) -> tuple[Tensor, State]:
        layers = cast(Iterable[WeightDropLstm], self.layers)
        states, after = nn.functional.embedding(ids, self.embedding), State()
        for layer, before in zip(layers, state, strict=True):
            weights: list[Tensor] = [layer.input_weight, layer.hidden_weight, layer.input_bias, layer.hidden_bias]
            states, layer_state = infer_lstm(states, before, weights, None if after else ids)
            after.append(layer_state)
        return states, after

    def train(self, mode: bool = True) -> Self:
        forget_projections(self.parameters())
        return super().train(mode)

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """Read one more token of each text, with no dropout. It takes a fraction of the calls that `forward` makes."""
        if _only_reads(self, self.embedding):
            states, after = self._infer(tokens[None], state)
            return states[0], after
        states, after = self.embedding.index_select(0, tokens), []
        for layer, before in zip(self.layers, state, strict=True):
            hidden, cell = torch.lstm_cell(states, before, *layer.parameters(recurse=False))
            after.append((states := hidden, cell))
        return states, after


def _only_reads(module: nn.Module, weight: Tensor) -> bool:
    """Whether the module computes in float32 on a CPU, with no dropout and no gradients."""
    is_plain = not (module.training or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    return is_plain and weight.is_cpu and weight.dtype == torch.float32


def _dropout_mask(like: Tensor, shape: tuple[int, ...], probability: float) -> Tensor:
    return torch.rand(shape, device=like.device).ge_(probability).div_(1 - probability).to(like.dtype)


class AwdLstm(nn.Module):
    """The encoder, with an output layer that shares the embedding's weights."""

    def __init__(self, vocabulary_size: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = AwdLstmEncoder(vocabulary_size, settings)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary_size))

    def logits(self, states: Tensor) -> Tensor:
        """[..., embedding width] to [..., vocabulary]."""
        weight = self.encoder.embedding
        if _only_reads(self, weight):
            logits = kept_projection(weight)(states.reshape(-1, weight.shape[1]), self.output_bias)
            return logits.view(*states.shape[:-1], len(weight))
        return nn.functional.linear(states, weight, self.output_bias)

    def forward(self, ids: Tensor, targets: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
        """For `ids` and `targets` [time, batch]: the cross-entropy, the AR and TAR penalties, and the next state."""
        output, raw, state = self.encoder(ids, state)
        loss = output_loss(output.flatten(0, 1), self.encoder.embedding, self.output_bias, targets.flatten())
        # A mean squared error is one operation forwards and one backwards, where a mean of squares is seven.
        output, raw, mean_square = output.float(), raw.float(), nn.functional.mse_loss
        penalty = self.settings.activation_penalty * mean_square(output, output.new_zeros(()).expand_as(output))
        if len(raw) > 1:
            penalty = penalty.add(mean_square(raw[1:], raw[:-1]), alpha=self.settings.change_penalty)
        return loss, penalty, state
