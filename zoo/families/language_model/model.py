"""The language model that `zoo.load` returns."""

from collections.abc import Callable, Iterable, Sequence
from typing import overload

import numpy as np
import torch

from zoo.data.tokenizers import Tokenizer
from zoo.families.language_model.generation import Generator, Sampling
from zoo.families.language_model.words import WordSearch
from zoo.nn.batches import windows
from zoo.nn.next_token import Network
from zoo.nn.scoring import Scores, score
from zoo.texts import require_count, text_chunks

Words = list[tuple[str, float]]


class LanguageModel:
    """Each method takes one string and returns one result, or takes many and returns theirs in order."""

    def __init__(self, network: Network, tokenizer: Tokenizer) -> None:
        self.network, self.tokenizer = network, tokenizer
        self._generator = Generator(network, tokenizer)
        self._words = WordSearch(self._generator)

    def generate(
        self,
        prompts: str | Iterable[str] = "",
        max_tokens: int = 60,
        *,
        min_tokens: int = 1,
        temperature: float = Sampling.temperature,
        top_k: int | None = Sampling.top_k,
        top_p: float = Sampling.top_p,
        repetition_penalty: float = Sampling.repetition_penalty,
        no_repeat_ngram: int = Sampling.no_repeat_ngram,
        seed: int | None = None,
    ) -> str | list[str]:
        """The text to append to the prompt, up to the end of the paragraph or `max_tokens`.

        `temperature=0` is greedy. `repetition_penalty` divides the odds of recent tokens, and no run of
        `no_repeat_ngram` tokens comes twice; 1 and 0 turn these off. Each prompt starts from `seed` anew.
        """
        sampling = Sampling(temperature, top_k, top_p, repetition_penalty, no_repeat_ngram)
        for name, value in (("max_tokens", max_tokens), ("min_tokens", min_tokens), ("seed", seed or 0)):
            require_count(name, value, 0)
        continuations = [
            self._generator.generate(prompt, max_tokens, min_tokens, sampling, seed)
            for chunk in text_chunks(prompts)
            for prompt in chunk
        ]
        return continuations[0] if isinstance(prompts, str) else continuations

    def next_words(self, prompts: str | Iterable[str], k: int = 5) -> Words | list[Words]:
        """The `k` likeliest whole words to follow the prompt, each with its probability."""
        require_count("k", k, 1)
        words = [self._words.next_words(prompt, k) for chunk in text_chunks(prompts) for prompt in chunk]
        return words[0] if isinstance(prompts, str) else words

    @overload
    def log_prob(self, texts: str) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def log_prob(self, texts: Iterable[str]) -> np.ndarray: ...
    def log_prob(self, texts: str | Iterable[str]) -> float | np.ndarray:
        """The natural log of the probability of the text and then its end."""
        return self._figure(texts, lambda scores: scores.log_probabilities)

    @overload
    def perplexity(self, texts: str) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def perplexity(self, texts: Iterable[str]) -> np.ndarray: ...
    def perplexity(self, texts: str | Iterable[str]) -> float | np.ndarray:
        """Each text's perplexity a token, its end included. It compares only under one tokenizer."""
        return self._figure(texts, lambda scores: np.exp(-scores.log_probabilities / scores.tokens))

    @torch.no_grad()
    def embed(self, texts: str | Iterable[str]) -> np.ndarray:
        """The mean of the last layer's states: [width] for one text, [texts, width] for many."""
        width = self.network.settings.embedding_width
        blocks = [np.zeros((0, width), np.float32)]
        for chunk in text_chunks(texts):
            encoded = [self.tokenizer.encode(text) for text in chunk]
            sums = np.zeros((len(chunk), width))
            for rows, states, _, real in windows(self.network.encoder, encoded):
                sums[rows] += (states * real[:, :, None]).sum(dim=0).cpu().numpy()
            blocks.append((sums / [[len(ids) + 1] for ids in encoded]).astype(np.float32))
        vectors = np.concatenate(blocks)
        return vectors[0] if isinstance(texts, str) else vectors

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

    def _figure(self, texts: str | Iterable[str], pick: Callable[[Scores], np.ndarray]) -> float | np.ndarray:
        values = np.concatenate([np.zeros(0), *(pick(self.score(chunk)) for chunk in text_chunks(texts))])
        return float(values[0]) if isinstance(texts, str) else values
