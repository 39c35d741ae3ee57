"""What the recurrent and the encoder networks have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn


class Network(nn.Module, ABC):
    """`output` has a row for each head and output while training, and one blended head's rows afterwards."""

    output: nn.Linear

    @abstractmethod
    def forward(self, texts: Sequence[Sequence[int]], features: Tensor) -> Tensor:
        """Logits [texts, heads * outputs] for token ids and `text_features`."""

    @torch.no_grad()
    def logits(self, texts: Sequence[Sequence[int]], features: np.ndarray) -> np.ndarray:
        found: Tensor = self(texts, torch.from_numpy(features).to(next(self.parameters()).device))
        return found.float().cpu().numpy()
