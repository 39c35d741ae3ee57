"""Contextual word embeddings from a frozen pretrained transformer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from zoo.artifacts.manifest import read_json
from zoo.families.coref.deberta import Deberta, Passages, is_deberta_v3
from zoo.hub import encoders
from zoo.hub.encoder_tokenizer import named, read_tokenizer
from zoo.nn.layers import padding_mask

# With these, a passage always fits in an encoder's 512 positions.
MAX_SUBWORDS, MAX_WORD_CHARACTERS = 3, 40
# Passages are padded to a multiple of this, since oneDNN compiles a kernel for each new shape.
SIZE_STEP = 16


class Subwords(NamedTuple):
    """Passages end to end. A token's owner is its word's index, or -1 for a special token or padding."""

    ids: Tensor
    owners: Tensor
    passages: Passages


class ContextualEmbedder(ABC):
    """Gives each word a vector in the context of its passage: the mean hidden states of its first subword tokens."""

    transformer: Any

    def __init__(
        self, files: Mapping[str, Path], layers: Sequence[int], hidden_size: int, device: torch.device
    ) -> None:
        self._tokenizer, self._layers, self._device = read_tokenizer(files), layers, device
        self._special_tokens = self._tokenizer.special_tokens
        self.width = hidden_size * len(layers)

    @abstractmethod
    def hidden_states(self, subwords: Subwords) -> Tensor:
        """The chosen layers side by side, [tokens, width]."""

    @torch.no_grad()
    def encode(self, passages: Sequence[Sequence[str]]) -> Tensor:
        """[words, width]"""
        subwords = self._split(passages)
        is_word = subwords.owners >= 0
        states, owners = self.hidden_states(subwords)[is_word].float(), subwords.owners[is_word]
        sums = states.new_zeros(sum(map(len, passages)), self.width).index_add_(0, owners, states)
        return sums / owners.bincount(minlength=len(sums)).clamp_min(1)[:, None]

    def _split(self, passages: Sequence[Sequence[str]]) -> Subwords:
        distinct = list({word: None for passage in passages for word in passage})
        pieces = {word: found[:MAX_SUBWORDS] for word, found in zip(distinct, self._pieces(distinct), strict=True)}
        opening, closing = self._special_tokens[:1], self._special_tokens[1:]
        ids, owners, layout, words = list[int](), list[int](), Passages([], []), 0
        for passage in passages:
            row = [*opening, *(piece for word in passage for piece in pieces[word]), *closing]
            owned = [index for index, word in enumerate(passage, words) for _ in pieces[word]]
            padding = -len(row) % SIZE_STEP
            ids += row + [0] * padding
            owners += [-1] * len(opening) + owned + [-1] * (len(closing) + padding)
            layout.sizes.append(len(row) + padding)
            layout.lengths.append(len(row))
            words += len(passage)
        return Subwords(torch.tensor(ids, device=self._device), torch.tensor(owners, device=self._device), layout)

    def is_mostly_lower_case(self, word: str) -> bool:
        """Whether a word with a capital is commoner without it. A vocabulary lists its commonest pieces first."""
        lower, typed = self._pieces([word.lower(), word])
        return len(lower) == 1 and (1, lower) < (len(typed), typed)

    def _pieces(self, words: Sequence[str]) -> list[list[int]]:
        # The space makes a tokenizer that marks the starts of words see one here.
        return self._tokenizer.encode([f" {word[:MAX_WORD_CHARACTERS]}" for word in words])


class TransformersEmbedder(ContextualEmbedder):
    """Any encoder that transformers can build."""

    def __init__(self, files: Mapping[str, Path], layers: Sequence[int], device: torch.device) -> None:
        self.transformer = encoders.build(files, "MODEL_MAPPING", max(*layers, 1)).to(device).eval()
        super().__init__(files, layers, self.transformer.config.hidden_size, device)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"transformer": encoders.without_hooks(self.transformer)}

    def hidden_states(self, subwords: Subwords) -> Tensor:
        sizes, lengths = subwords.passages
        ids = pad_sequence(list(subwords.ids.split(sizes)), batch_first=True)
        mask = padding_mask(torch.tensor(lengths, device=ids.device), ids.shape[1])
        states = torch.cat(encoders.run_transformer(self.transformer, ids, mask, self._layers)[1:], dim=2)
        return torch.cat([row[:size] for row, size in zip(states, sizes, strict=True)])


class DebertaEmbedder(ContextualEmbedder):
    def __init__(self, files: Mapping[str, Path], layers: Sequence[int], device: torch.device) -> None:
        config = read_json(files[encoders.CONFIG])
        self.transformer = Deberta(config, named(files, encoders.BASE), max(layers)).to(device)
        super().__init__(files, layers, config["hidden_size"], device)

    def hidden_states(self, subwords: Subwords) -> Tensor:
        hidden = self.transformer(subwords.ids, subwords.passages)
        return torch.cat([hidden[layer] for layer in self._layers], dim=1)


def load_embedder(files: Mapping[str, Path], layers: Sequence[int], device: torch.device) -> ContextualEmbedder:
    kind = DebertaEmbedder if is_deberta_v3(read_json(named(files, encoders.CONFIG))) else TransformersEmbedder
    return kind(files, layers, device)
