"""Our AWD-LSTM and fastai's, side by side on one thread and at the same precision: python -m benchmarks peers

Run by itself with "ours" or "fastai" and a precision, it trains for a few steps, so that their memory can be measured.
"""

import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import zoo
from benchmarks.measuring import Result, peak_megabytes
from zoo.batching import END, Limits, padded_groups
from zoo.errors import import_extra

# It has the sizes of most of the language models.
MODEL = "awd-lstm-de"
TRAINING_TARGETS = {"bfloat16": 1.3, "float32": 1.2}
TINY = {"model.embedding_width": 16, "model.hidden_width": 32, "tokenizer.size": 500, "training.batch_size": 4}
ROUNDS, MEMORY_STEPS = 5, 3
TOKENS, PROMPTS, PROMPT_TOKENS, TOKENS_EACH = 200, 64, 8, 60
# fastai scores soonest in batches of about this many tokens.
THEIR_SCORING = Limits(tokens=1000)


def in_turns(*works: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    """The median CPU seconds of each, after a round to warm up. They take turns, so a busy machine slows all alike."""
    times = [[_timed(work)[0] for work in works] for _ in range(1 + rounds)]
    return list(map(statistics.median, zip(*times[1:], strict=True)))


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def recipe(precision: str = "float32", overrides: dict[str, Any] | None = None) -> Any:
    """The sizes of `MODEL`, and the batch for a CPU."""
    from zoo.workflows.recipes import read_recipe

    settings = {"language": "de", "training.optimizer": "adamw", "training.precision": precision}
    return read_recipe("awd-lstm-wikipedia", settings | (overrides or {}))


def their_model(config: Any) -> Any:
    import_extra("fastai", "bench")
    from fastai.text.models import AWD_LSTM, awd_lstm_lm_config, get_language_model

    shape, dropout = config.model, config.model.dropout
    sizes = {"emb_sz": shape.embedding_width, "n_hid": shape.hidden_width, "n_layers": shape.layers}
    names = {"embed_p": "embedding", "input_p": "input", "weight_p": "weight", "hidden_p": "hidden"}
    dropouts = {theirs: getattr(dropout, ours) for theirs, ours in (names | {"output_p": "output"}).items()}
    return get_language_model(AWD_LSTM, config.tokenizer.size, awd_lstm_lm_config | sizes | dropouts)


def their_steps(config: Any, device: str = "cpu") -> Callable[[], int]:
    """What fastai's learner does in a step, without its callbacks, and with torch's fastest AdamW."""
    import torch

    model, training, shape = their_model(config).to(device).train(), config.training, config.model
    model.reset()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step() -> int:
        ids = torch.randint(2, config.tokenizer.size, (training.batch_size, training.window + 1), device=device)
        with torch.autocast(device, torch.bfloat16, enabled=training.precision == "bfloat16"):
            logits, raw, dropped = model(ids[:, :-1])
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
            loss += shape.activation_penalty * dropped.float().square().mean()
            loss += shape.change_penalty * raw.float().diff(dim=1).square().mean()
        del logits
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), training.clip)
        optimizer.step()
        optimizer.zero_grad()
        return int(training.batch_size * training.window)

    return step


def our_steps(config: Any, device: str = "cpu") -> Callable[[], int]:
    """The tokens are random, as fastai's are, which changes no kernel's work and needs no data."""
    from zoo.data.tokens import Tokens
    from zoo.nn.awd_lstm import AwdLstm
    from zoo.nn.devices import choose_device
    from zoo.training.distributed import DistributedContext
    from zoo.training.loop import TrainStep
    from zoo.training.next_token import NextToken

    training = config.training
    ids = np.random.default_rng(0).integers(1, config.tokenizer.size, 200 * training.batch_size * training.window)
    tokens = Tokens(ids, np.array([0, len(ids)]), {"text": range(1)})
    network = AwdLstm(config.tokenizer.size, config.model)
    network.encoder.initialize()
    sources, processes = {"text": next(iter(config.data.values()))}, DistributedContext(choose_device(device))
    train_step, numbers = (
        TrainStep(NextToken(network, tokens, tokens, sources, training, processes, 0)),
        itertools.count(),
    )
    return lambda: train_step.step(next(numbers), 0.01)[1]


STEPS = {"ours": our_steps, "fastai": their_steps}


def training() -> Iterator[Result]:
    import torch

    from zoo.nn.devices import has_fast_bfloat16

    for precision, target in TRAINING_TARGETS.items():
        if precision == "bfloat16" and not has_fast_bfloat16(torch.device("cpu")):
            print("training in bfloat16: not measured, since this processor would only emulate it", flush=True)
            continue
        steps = [make(recipe(precision)) for make in STEPS.values()]
        speeds = [[tokens / seconds for seconds, tokens in map(_timed, steps)] for _ in range(1 + ROUNDS)]
        own, other = map(statistics.median, zip(*speeds[1:], strict=True))
        title = f"training in {precision}, {own:,.0f} tokens/s over fastai's {other:,.0f}"
        yield Result(title, own / other, target, True)
        own, other = (peak_megabytes("-m", __name__, side, precision, OMP_NUM_THREADS=1) for side in STEPS)
        yield Result(f"its peak memory, {own:.0f} MB over fastai's {other:.0f}", own / other, 1)


def operations() -> Iterator[Result]:
    """What a host dispatches in a step, which is what a GPU waits for.

    With tiny sizes in float32, a CPU takes a GPU's way: one kernel for each LSTM layer, and one block of logits.
    """
    from torch.utils._python_dispatch import TorchDispatchMode

    class Counter(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
            self.count += 1
            return function(*arguments, **keywords or {})

    def count(step: Callable[[], int]) -> int:
        step()
        # Muon iterates in bfloat16 on a GPU, whatever this processor has.
        with patch("zoo.training.optimizers.has_fast_bfloat16", return_value=True), Counter() as counter:
            step()
        return int(counter.count)

    other = count(their_steps(recipe(overrides=TINY)))
    for optimizer, limit in (("adamw", 1), ("muon", 1.8)):
        own = count(our_steps(recipe(overrides=TINY | {"training.optimizer": optimizer})))
        yield Result(
            f"operations in a step, {own} with {optimizer} over fastai's {other} with adamw", own / other, limit
        )


def their_copy(ours: Any) -> Any:
    """fastai's model with our weights."""
    theirs, network = their_model(recipe()).eval().requires_grad_(False), ours.network
    theirs[0].encoder.weight.copy_(network.encoder.embedding.detach())
    theirs[1].decoder.bias.copy_(network.output_bias.detach())
    for rnn, layer in zip(theirs[0].rnns, network.encoder.layers, strict=True):
        weights = rnn.module.weight_ih_l0, rnn.weight_hh_l0_raw, rnn.module.bias_ih_l0, rnn.module.bias_hh_l0
        for weight, own in zip(weights, layer.parameters(), strict=True):
            weight.copy_(own.detach())
    return theirs


def their_texts(theirs: Any, tokenizer: Any, prompts: list[str], count: int) -> list[str]:
    """It only samples, where ours also keeps to the nucleus, heals the prompt's end and holds back repeats."""
    import torch

    with torch.inference_mode():
        theirs.reset()
        ids = [torch.tensor([[END, *tokenizer.encode(prompt)] for prompt in prompts])]
        for _ in range(count):
            ids.append(torch.multinomial(theirs[1](theirs[0](ids[-1])[:, -1:])[0][:, 0].div_(0.6).softmax(dim=1), 1))
    return list(map(tokenizer.decode, torch.cat(ids[1:], dim=1).tolist()))


def their_scores(theirs: Any, tokenizer: Any, texts: list[str]) -> np.ndarray:
    """In batches of like length."""
    import torch

    scores = np.zeros(len(texts))
    with torch.inference_mode():
        for rows, ids, lengths in padded_groups([[END, *tokenizer.encode(text), END] for text in texts], THEIR_SCORING):
            theirs.reset()
            logits = theirs(torch.from_numpy(ids[:, :-1]))[0].flatten(0, 1)
            losses = torch.nn.functional.cross_entropy(logits, torch.from_numpy(ids[:, 1:].ravel()), reduction="none")
            mask = np.arange(1, ids.shape[1]) < lengths[:, None]
            scores[rows] = -(losses.numpy().reshape(mask.shape) * mask).sum(axis=1)
    return scores


def inference() -> Iterator[Result]:
    from benchmarks.language_models import ntrex

    ours, sentences = zoo.load(MODEL, "cpu"), ntrex(MODEL)
    theirs, tokenizer = their_copy(ours), ours.tokenizer
    # fastai's model takes no mask, so the prompts are of one length.
    starts = (tokenizer.decode(tokenizer.encode(sentence)[:PROMPT_TOKENS]) for sentence in sentences)
    prompts = [start for start in starts if len(tokenizer.encode(start)) == PROMPT_TOKENS][:PROMPTS]
    for given, count, name in ((prompts[:1], TOKENS, "one prompt"), (prompts, TOKENS_EACH, f"{PROMPTS} prompts")):
        own, other = in_turns(
            partial(ours.generate, given, count, min_tokens=count, seed=0),
            partial(their_texts, theirs, tokenizer, given, count),
        )
        title = f"generating {count} tokens for {name}, fastai's {other:.2f} s over our {own:.2f}"
        yield Result(title, other / own, 2, True)

    np.testing.assert_allclose(ours.log_prob(sentences[:50]), their_scores(theirs, tokenizer, sentences[:50]), 1e-5)
    own, other = in_turns(
        partial(ours.log_prob, sentences), partial(their_scores, theirs, tokenizer, sentences), rounds=1
    )
    title = f"scoring {len(sentences):,} sentences, fastai's {other:.2f} s over our {own:.2f}"
    yield Result(title, other / own, 2, True, held=1.5)


def measure() -> Iterator[Result]:
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield from training()
    yield from operations()
    yield from inference()
    torch.set_num_threads(threads)


if __name__ == "__main__":
    take = STEPS[sys.argv[1]](recipe(sys.argv[2]))
    for _ in range(MEMORY_STEPS):
        take()
