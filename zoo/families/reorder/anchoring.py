"""Word vectors from the company that each word keeps in the training text, for the embedding to start from.

Ordering teaches little about a word that is seen a few dozen times, but its neighbours give its part of speech away.
"""

import numpy as np
import torch
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from torch import Tensor, nn
from torch.nn.utils import parametrize

from zoo.families.reorder.words import WORD

# A neighbour is one of this many commonest words, any other word, or the sentence's edge.
TELLING_WORDS = 1000
WEIGHT_AT_DISTANCE = {-2: 0.6, -1: 1.0, 1: 1.0, 2: 0.6}


def company_vectors(stream: np.ndarray, lengths: np.ndarray, words: int, width: int) -> Tensor:
    """[words, width], with a mean square of 1. `stream` has the sentences' word ids end to end."""
    places = np.arange(len(stream)) - np.repeat(lengths.cumsum() - lengths, lengths)
    after, columns = np.repeat(lengths, lengths) - 1 - places, min(words, TELLING_WORDS) + 1
    telling, blocks = np.where(stream < columns - 1, stream, 0), []
    for distance, weight in WEIGHT_AT_DISTANCE.items():
        inside = (after if distance > 0 else places) >= abs(distance)
        others = np.where(inside, np.roll(telling, -distance), columns - 1)
        seen = sparse.csr_array((np.ones(len(stream), np.float32), (stream, others)), (words, columns)).sqrt()
        blocks.append(weight * normalize(seen / np.sqrt(seen.sum(axis=0) + 1)))
    vectors = np.zeros((words, width), np.float32)
    if rank := min(width, words - 1, columns - 1):
        analysis = PCA(rank, svd_solver="arpack", random_state=0)
        parts = analysis.fit_transform(sparse.hstack(blocks, format="csr"))
        vectors[:, :rank] = parts / np.sqrt(analysis.singular_values_ + 1e-3)
    return torch.from_numpy(normalize(vectors) * width**0.5)


class _Offset(nn.Module):
    anchor: Tensor

    def __init__(self, anchor: Tensor) -> None:
        super().__init__()
        self.register_buffer("anchor", anchor)

    def forward(self, learnt: Tensor) -> Tensor:
        return self.anchor + learnt


def anchor(features: nn.ParameterList, vectors: Tensor) -> None:
    """Learn only how far each word is from its vector, so that weight decay draws it back there and not to zero."""
    nn.init.zeros_(features[WORD])
    parametrize.register_parametrization(features, str(WORD), _Offset(vectors))


def release(features: nn.ParameterList) -> None:
    """Make the embedding one plain table again."""
    parametrize.remove_parametrizations(features, str(WORD))
