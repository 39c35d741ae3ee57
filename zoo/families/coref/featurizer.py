"""The neural ranker's inputs: word ids, spelling features and contextual embeddings from a frozen transformer."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from zoo.data.coreference.document import Document
from zoo.families.coref.embedder import ContextualEmbedder
from zoo.families.coref.network import SUFFIX_BUCKETS, PassageBatch
from zoo.families.coref.text import (
    SHAPE,
    SUFFIX_3,
    lay_out,
    normalize_word,
    passages,
    spelling_features,
)
from zoo.texts import chunks

WORDS = "words.json"
PASSAGES_AT_ONCE = 8


class Featurizer:
    """Turns tokenised text into the network's inputs."""

    def __init__(self, words: Sequence[str], encoder: ContextualEmbedder | None) -> None:
        self.words, self.encoder = words, encoder
        self._ids = {word: index for index, word in enumerate(words, start=1)}

    def features(self, document: Document) -> Tensor:
        """[words, 4]: each word's id, hashed suffix, shape, and whether it is inside a quotation."""
        words = document.words()
        ids, spelled = [self._ids.get(normalize_word(word), 0) for word in words], spelling_features(words)
        columns = ids, spelled[:, SUFFIX_3] % SUFFIX_BUCKETS, spelled[:, SHAPE], lay_out(document).segment % 2
        return torch.from_numpy(np.stack(columns, axis=1))

    def batches(self, document: Document) -> Iterator[PassageBatch]:
        features, words = self.features(document), document.words()
        for some in chunks(passages(document), PASSAGES_AT_ONCE):
            own, texts = features[some[0].start : some[-1].stop], [words[each.start : each.stop] for each in some]
            yield passage_batch(own, self.encoder.encode(texts) if self.encoder else own[:, :0].float(), some)


def passage_batch(features: Tensor, vectors: Tensor, parts: Sequence[range]) -> PassageBatch:
    """From a row of `features` and of `vectors` for each word of the passages."""
    lengths = list(map(len, parts))
    words, padded = (pad_sequence(list(rows.split(lengths)), batch_first=True) for rows in (features, vectors))
    return PassageBatch(words, padded, torch.tensor(lengths))
