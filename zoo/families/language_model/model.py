"""The public interface of a language model, the same whether torch or onnxruntime runs its network.

The network is an AWD-LSTM (Merity et al. 2018). `torch_model.py` runs it in torch, and the methods are
written once for both: in `generation.py`, `words.py` and `ranking.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, overload

import numpy as np

from zoo.data.tokenizers import Tokenizer
from zoo.errors import ZooError
from zoo.families.language_model.batch_reading import BatchReader
from zoo.families.language_model.generation import Generator, Sampling, Token
from zoo.families.language_model.ranking import Ranker
from zoo.families.language_model.reading import PROMPT_WINDOW, State
from zoo.families.language_model.words import Words, WordSearch
from zoo.texts import require_count, text_chunks, text_fault


class LanguageModel(ABC):
    """Generates, completes, scores, ranks and embeds text.

    Each method but `stream` and `rank` takes one string and returns one result, or takes many and returns theirs in
    order.
    """

    reference: str | None = None

    def __init__(self, tokenizer: Tokenizer, width: int, prompt_window: int = PROMPT_WINDOW) -> None:
        self.tokenizer, self._width = tokenizer, width
        self._generator = Generator(self._step, tokenizer, prompt_window)
        self._words = WordSearch(self._generator, self._run)
        self._ranker = Ranker(self._generator, self._run)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.reference!r}, vocabulary={self.tokenizer.size}, width={self._width})"

    def _step(self, ids: list[int], state: Any) -> tuple[np.ndarray, Any]:
        """See `reading.Step`."""
        logits, state = self._steps(np.array([ids], np.int64), state)
        return logits[0], state

    @abstractmethod
    def _steps(self, ids: np.ndarray, state: State | None) -> tuple[np.ndarray, State]:
        """See `batch_reading.Steps`."""

    @abstractmethod
    def _run(self, ids: np.ndarray, state: State | None) -> tuple[np.ndarray, np.ndarray, State]:
        """See `reading.Run`."""

    @abstractmethod
    def _log_probabilities(self, encoded: list[list[int]]) -> np.ndarray: ...

    @abstractmethod
    def _state_sums(self, encoded: list[list[int]]) -> np.ndarray:
        """[texts, width]: the last layer's states, summed over the start token and the tokens."""

    @overload
    def generate(  # type: ignore[overload-overlap]
        self,
        prompts: str = ...,
        max_tokens: int = ...,
        *,
        min_tokens: int = ...,
        temperature: float = ...,
        top_k: int | None = ...,
        top_p: float = ...,
        repetition_penalty: float = ...,
        no_repeat_ngram: int = ...,
        seed: int | None = ...,
    ) -> str: ...
    @overload
    def generate(
        self,
        prompts: Iterable[str],
        max_tokens: int = ...,
        *,
        min_tokens: int = ...,
        temperature: float = ...,
        top_k: int | None = ...,
        top_p: float = ...,
        repetition_penalty: float = ...,
        no_repeat_ngram: int = ...,
        seed: int | None = ...,
    ) -> list[str]: ...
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

        `temperature=0` is greedy. `repetition_penalty` divides the odds of recent tokens, and no n-gram of
        `no_repeat_ngram` tokens comes twice; 1 and 0 turn these off. Each prompt starts from `seed` anew.
        A prompt may end inside a word.
        """
        sampling = Sampling(temperature, top_k, top_p, repetition_penalty, no_repeat_ngram)
        _check_counts(max_tokens, min_tokens, seed)
        continuations = BatchReader(self._generator, self._steps).finish(
            self._generator.writing(prompt, max_tokens, min_tokens, sampling, seed)
            for chunk in text_chunks(prompts)
            for prompt in chunk
        )
        return continuations[0] if isinstance(prompts, str) else continuations

    def stream(
        self,
        prompt: str = "",
        max_tokens: int = 60,
        *,
        min_tokens: int = 1,
        temperature: float = Sampling.temperature,
        top_k: int | None = Sampling.top_k,
        top_p: float = Sampling.top_p,
        repetition_penalty: float = Sampling.repetition_penalty,
        no_repeat_ngram: int = Sampling.no_repeat_ngram,
        seed: int | None = None,
    ) -> Iterator[Token]:
        """What `generate` writes for one prompt, a token at a time. Each has an `id`, a `text` and a `log_prob`."""
        sampling = Sampling(temperature, top_k, top_p, repetition_penalty, no_repeat_ngram)
        _check_counts(max_tokens, min_tokens, seed)
        _require_text("prompt", prompt)
        return self._generator.stream(prompt, max_tokens, min_tokens, sampling, seed)

    @overload
    def next_words(self, prompts: str, k: int = 5) -> Words: ...  # type: ignore[overload-overlap]
    @overload
    def next_words(self, prompts: Iterable[str], k: int = 5) -> list[Words]: ...
    def next_words(self, prompts: str | Iterable[str], k: int = 5) -> Words | list[Words]:
        """The `k` likeliest whole words to follow the prompt, each with its probability.

        If the prompt plainly stops inside a word, they are the words that finish it. In a script without spaces, they
        are the pieces of text to append.
        """
        require_count("k", k, 1)
        words = [self._words.next_words(prompt, k) for chunk in text_chunks(prompts) for prompt in chunk]
        return words[0] if isinstance(prompts, str) else words

    @overload
    def complete(self, prompts: str, k: int = 5) -> Words: ...  # type: ignore[overload-overlap]
    @overload
    def complete(self, prompts: Iterable[str], k: int = 5) -> list[Words]: ...
    def complete(self, prompts: str | Iterable[str], k: int = 5) -> Words | list[Words]:
        """Up to `k` whole words that begin with the prompt's last letters, each with its probability given those.

        After a space or punctuation, they are the next words. To keep up with typing, it reads only the prompt's end.
        """
        require_count("k", k, 1)
        words = [self._words.complete(prompt, k) for chunk in text_chunks(prompts) for prompt in chunk]
        return words[0] if isinstance(prompts, str) else words

    def rank(self, candidates: Iterable[str], context: str = "") -> list[tuple[str, float]]:
        """The candidates with their scores, best first. Unlike `log_prob`, it does not favour the short ones.

        `context` is the text before them, and a space is put between where one belongs. A score does not depend on the
        other candidates, and compares only with those for the same context.
        """
        _require_text("context", context)
        texts = [text for chunk in text_chunks(candidates) for text in chunk]
        return sorted(zip(texts, self._ranker.scores(texts, context), strict=True), key=lambda pair: -pair[1])

    @overload
    def log_prob(self, texts: str) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def log_prob(self, texts: Iterable[str]) -> np.ndarray: ...
    def log_prob(self, texts: str | Iterable[str]) -> float | np.ndarray:
        """The natural log of the probability of the text and then its end."""
        return _joined(texts, map(self._log_probabilities, self._encoded(texts)))

    @overload
    def perplexity(self, texts: str) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def perplexity(self, texts: Iterable[str]) -> np.ndarray: ...
    def perplexity(self, texts: str | Iterable[str]) -> float | np.ndarray:
        """Each text's perplexity per token, its end included. It compares only under one tokenizer."""
        losses = (-self._log_probabilities(encoded) / _lengths(encoded) for encoded in self._encoded(texts))
        return _joined(texts, map(np.exp, losses))

    def embed(self, texts: str | Iterable[str]) -> np.ndarray:
        """The mean of the last layer's states: [width] for one text, [texts, width] for many."""
        means = (self._state_sums(encoded) / _lengths(encoded)[:, None] for encoded in self._encoded(texts))
        vectors = np.concatenate([np.zeros((0, self._width)), *(mean.astype(np.float32) for mean in means)], dtype="f")
        return vectors[0] if isinstance(texts, str) else vectors

    def _encoded(self, texts: str | Iterable[str]) -> Iterator[list[list[int]]]:
        return (list(map(self.tokenizer.encode, chunk)) for chunk in text_chunks(texts))


def _check_counts(max_tokens: int, min_tokens: int, seed: int | None) -> None:
    for name, value in (("max_tokens", max_tokens), ("min_tokens", min_tokens), ("seed", seed or 0)):
        require_count(name, value, 0)


def _require_text(name: str, text: object) -> None:
    if not isinstance(text, str):
        raise ZooError(f"'{name}' must be one string, not {type(text).__name__}.")
    if fault := text_fault(text):
        raise ZooError(f"The {name} {fault}")


def _lengths(encoded: list[list[int]]) -> np.ndarray:
    return np.array([len(ids) + 1 for ids in encoded])


def _joined(texts: str | Iterable[str], blocks: Iterable[np.ndarray]) -> float | np.ndarray:
    values = np.concatenate([np.zeros(0), *blocks])
    return float(values[0]) if isinstance(texts, str) else values
