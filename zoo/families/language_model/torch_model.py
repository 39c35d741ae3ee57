"""The language model that `zoo.load` returns for an artifact: an AWD-LSTM (Merity et al. 2018), run by torch.

The network is in `zoo.nn.awd_lstm`, since the ULMFiT classifier shares it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from zoo.data.tokenizers import Tokenizer
from zoo.families.language_model.model import LanguageModel
from zoo.families.language_model.reading import PROMPT_WINDOW, State
from zoo.nn.awd_lstm import AwdLstm
from zoo.nn.scoring import LONE_WINDOW, Scores, score, score_stream, windows


class TorchLanguageModel(LanguageModel):
    """A language model whose network runs in torch, on a CPU or a GPU."""

    def __init__(self, network: AwdLstm, tokenizer: Tokenizer) -> None:
        window = LONE_WINDOW if network.output_bias.is_cpu else PROMPT_WINDOW
        super().__init__(tokenizer, network.settings.embedding_width, window)
        self.network = network

    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        """Each word's row of the embedding matrix, or the mean of its pieces' rows; zeros for an unknown word."""
        table = self.network.encoder.embedding.detach().cpu().numpy()
        vectors = np.zeros((len(words), table.shape[1]), np.float32)
        for vector, word in zip(vectors, words, strict=True):
            if pieces := [piece for piece in self.tokenizer.encode(word) if self.tokenizer.pieces[piece]]:
                vector[:] = table[pieces].mean(axis=0)
        return vectors

    def score(self, texts: Sequence[str]) -> Scores:
        """For each text: its log probability, its number of tokens, and how many of those ranked first."""
        return score(self.network, [self.tokenizer.encode(text) for text in texts])

    def score_stream(self, stream: np.ndarray) -> Scores:
        """The same for texts that each begin with END, carrying the state from one to the next."""
        return score_stream(self.network, stream)

    @torch.inference_mode()
    def _steps(self, ids: np.ndarray, state: State | None) -> tuple[np.ndarray, State]:
        states, state = self._encode(ids, state)
        return self.network.logits(states[:, -1].contiguous()).cpu().numpy(), state

    @torch.inference_mode()
    def _run(self, ids: np.ndarray, state: State | None) -> tuple[np.ndarray, np.ndarray, State]:
        states, state = self._encode(ids, state)
        return self.network.logits(states.contiguous()).cpu().numpy(), states.cpu().numpy(), state

    def _encode(self, ids: np.ndarray, state: State | None) -> tuple[Tensor, State]:
        """The last layer's states [batch, time, width] for `ids` [batch, time]."""
        encoder = self.network.encoder
        device = encoder.embedding.device
        parts = [torch.from_numpy(part[0]).to(device) for part in state or []]
        before = list(zip(parts[::2], parts[1::2], strict=True))
        tokens = torch.from_numpy(ids).to(device)
        if before and ids.shape[1] == 1:
            states, after = encoder.step(tokens[:, 0], before)
            states = states[:, None]
        else:
            states, _, after = encoder(tokens.T, before)
            states = states.transpose(0, 1)
        return states, [part.cpu().numpy()[None] for layer in after for part in layer]

    def _log_probabilities(self, encoded: list[list[int]]) -> np.ndarray:
        return score(self.network, encoded).log_probabilities

    @torch.no_grad()
    def _state_sums(self, encoded: list[list[int]]) -> np.ndarray:
        sums = np.zeros((len(encoded), self._width))
        for rows, states, _, mask in windows(self.network.encoder, encoded):
            sums[rows] += (states * mask[:, :, None]).sum(dim=0).cpu().numpy()
        return sums
