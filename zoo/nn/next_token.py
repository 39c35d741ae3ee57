"""The AWD-LSTM with its output layer, which is tied to the embedding."""

import torch
from torch import Tensor, nn

from zoo.nn.awd_lstm import Encoder, State
from zoo.nn.output_loss import output_loss
from zoo.nn.settings import NetworkSettings


class Network(nn.Module):
    def __init__(self, vocabulary_size: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = Encoder(vocabulary_size, settings)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary_size))

    def logits(self, states: Tensor) -> Tensor:
        """[..., embedding width] to [..., vocabulary]."""
        return nn.functional.linear(states, self.encoder.embedding, self.output_bias)

    def forward(self, ids: Tensor, targets: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
        """For `ids` and `targets` [time, batch]: the cross-entropy, the AR and TAR penalties, and the next state."""
        output, raw, state = self.encoder(ids, state)
        loss = output_loss(output.flatten(0, 1), self.encoder.embedding, self.output_bias, targets.flatten())
        penalty = self.settings.activation_penalty * output.float().square().mean()
        if len(raw) > 1:
            penalty = penalty + self.settings.change_penalty * raw.diff(dim=0).float().square().mean()
        return loss, penalty, state
