"""The neural ranker's inputs: word ids, spelling features and contextual embeddings from a frozen transformer."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from zoo.data.coreference.document import Document
from zoo.families.coref.network import SUFFIX_BUCKETS, PassageBatch
from zoo.families.coref.text import (
    SHAPE,
    SUFFIX_3,
    lay_out,
    normalize_word,
    passages,
    spelling_features,
)
from zoo.hub import encoders
from zoo.hub.encoder_tokenizer import read_tokenizer
from zoo.hub.encoders import quiet_transformers
from zoo.texts import chunks

# With these, a passage always fits in an encoder's 512 positions.
MAX_SUBWORDS, MAX_WORD_CHARACTERS = 3, 40
WORDS = "words.json"
PASSAGES_AT_ONCE = 8


class ContextualEmbedder:
    """A frozen Hub transformer, which gives each word a vector in the context of its passage."""

    def __init__(self, files: Mapping[str, Path], layers: Sequence[int], device: torch.device) -> None:
        self._tokenizer, self._layers, self._device = read_tokenizer(files), layers, device
        self.transformer = encoders.build(files, "MODEL_MAPPING", max(*layers, 1)).to(device).eval()
        self.width: int = self.transformer.config.hidden_size * len(layers)
        self._special_tokens = self._tokenizer.special_tokens

    def __getstate__(self) -> dict[str, Any]:
        # Once it has been asked for its hidden states, a transformer holds hooks that cannot be pickled.
        transformer = self.transformer
        return vars(self) | {"transformer": (type(transformer), transformer.config, transformer.state_dict())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        kind, config, weights = state["transformer"]
        with quiet_transformers():
            self.transformer = kind.from_pretrained(None, config=config, state_dict=weights).to(self._device).eval()

    @torch.no_grad()
    def encode(self, passages: Sequence[Sequence[str]]) -> Tensor:
        """[passages, words, width]: the mean hidden state of each word's first subword tokens."""
        words = list({word: None for passage in passages for word in passage})
        # The space makes a tokenizer that marks the starts of words see one here.
        spaced = [f" {word[:MAX_WORD_CHARACTERS]}" for word in words]
        found = self._tokenizer.encode(spaced)
        pieces = {word: ids[:MAX_SUBWORDS] for word, ids in zip(words, found, strict=True)}
        opening, closing = self._special_tokens[:1], self._special_tokens[1:]
        # A subword's owner is its word's index in the passage. It is -1 for a special token, and -2 for padding.
        rows, owners = [], []
        for passage in passages:
            ids = [piece for word in passage for piece in pieces[word]]
            owned = [index for index, word in enumerate(passage) for _ in pieces[word]]
            rows.append(torch.tensor([*opening, *ids, *closing]))
            owners.append(torch.tensor([-1] * len(opening) + owned + [-1] * len(closing)))
        padded = pad_sequence(rows, True, self.transformer.config.pad_token_id or 0).to(self._device)
        owner = pad_sequence(owners, True, -2).to(self._device)
        outputs = self.transformer(input_ids=padded, attention_mask=(owner > -2).long(), output_hidden_states=True)
        states = torch.cat([outputs.hidden_states[layer] for layer in self._layers], dim=2)
        weights = owner[:, None] == torch.arange(max(map(len, passages)), device=self._device)[:, None]
        return (weights / weights.sum(dim=2, keepdim=True).clamp_min(1)) @ states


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
            padded, lengths = pad(features, some), torch.tensor(list(map(len, some)))
            texts = [words[each.start : each.stop] for each in some]
            yield PassageBatch(padded, self.encoder.encode(texts) if self.encoder else padded[..., :0].float(), lengths)


def pad(rows: Tensor, parts: Sequence[range]) -> Tensor:
    return pad_sequence([rows[part.start : part.stop] for part in parts], batch_first=True)
