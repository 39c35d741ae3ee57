"""Our AWD-LSTM and fastai's, side by side. `python -m benchmarks peers` runs it.

Run by itself with "ours" or "fastai" and a precision, it trains for a few steps and prints the tokens a second.
"""

import sys
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import zoo
from benchmarks.measuring import Result, isolated
from zoo.errors import import_extra

# Both have the sizes of most of the language models, and the recipe has the batch for a CPU.
MODEL, RECIPE, TOKENS = "awd-lstm-de", "awd-lstm-wikipedia", 200
WARM_UP_STEPS, TIMED_STEPS = 2, 8


def recipe(precision: str = "float32") -> Any:
    from zoo.workflows.recipes import read_recipe

    return read_recipe(RECIPE, {"language": "de", "training.optimizer": "adamw", "training.precision": precision})


def their_model(config: Any) -> Any:
    import_extra("fastai", "bench")
    from fastai.text.models import AWD_LSTM, awd_lstm_lm_config, get_language_model

    shape, dropout = config.model, config.model.dropout
    sizes = {"emb_sz": shape.embedding_width, "n_hid": shape.hidden_width, "n_layers": shape.layers}
    names = {"embed_p": "embedding", "input_p": "input", "weight_p": "weight", "hidden_p": "hidden"}
    dropouts = {theirs: getattr(dropout, ours) for theirs, ours in (names | {"output_p": "output"}).items()}
    return get_language_model(AWD_LSTM, config.tokenizer.size, awd_lstm_lm_config | sizes | dropouts)


def their_steps(config: Any) -> Callable[[int], int]:
    """What fastai's learner does in a step, without its callbacks, and with torch's fastest AdamW."""
    import torch

    model, training, shape = their_model(config).train(), config.training, config.model
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step(_: int) -> int:
        ids = torch.randint(2, config.tokenizer.size, (training.batch_size, training.window + 1))
        logits, raw, dropped = model(ids[:, :-1])
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
        loss += shape.activation_penalty * dropped.square().mean()
        (loss + shape.change_penalty * raw.diff(dim=1).square().mean()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), training.clip)
        optimizer.step()
        optimizer.zero_grad()
        return ids[:, 1:].numel()

    return step


def our_steps(config: Any) -> Callable[[int], int]:
    from benchmarks.gpu import random_stepper

    train_step = random_stepper(config, "cpu")
    return lambda step: train_step.step(step, 0.01)[1]


def training() -> Iterator[Result]:
    theirs = isolated("-m", __name__, "fastai", "float32")
    # fastai's mixed precision is for CUDA only, so its default on a CPU is float32.
    for precision, name in (("auto", "at our default precision"), ("float32", "in float32")):
        ours = isolated("-m", __name__, "ours", precision)
        speeds = float(ours.output), float(theirs.output)
        title = f"training {name}, {speeds[0]:,.0f} tokens/s over fastai's {speeds[1]:,.0f}"
        yield Result(title, speeds[0] / speeds[1], 1.3, True)
        title = f"its peak memory, {ours.megabytes:.0f} MB over fastai's {theirs.megabytes:.0f}"
        yield Result(title, ours.megabytes / theirs.megabytes, 1)


def generating() -> Result:
    import torch

    ours, theirs = zoo.load(MODEL, "cpu"), their_model(recipe()).eval()

    @torch.no_grad()
    def step_theirs() -> None:
        theirs.reset()
        token = torch.zeros((1, 1), dtype=torch.long)
        for _ in range(TOKENS):
            token = torch.multinomial(theirs(token)[0][0].softmax(dim=1), 1)

    own, other = (
        min(timeit.repeat(work, number=1, repeat=5))
        for work in (lambda: ours.generate("", TOKENS, min_tokens=TOKENS, seed=0), step_theirs)
    )
    return Result(f"generating {TOKENS} tokens, fastai's {other:.2f} s over our {own:.2f}", other / own, 2, True)


def measure() -> Iterator[Result]:
    yield from training()
    yield generating()


if __name__ == "__main__":
    take = {"ours": our_steps, "fastai": their_steps}[sys.argv[1]](recipe(sys.argv[2]))
    for number in range(WARM_UP_STEPS):
        take(number)
    began = time.perf_counter()
    print(sum(take(WARM_UP_STEPS + number) for number in range(TIMED_STEPS)) / (time.perf_counter() - began))
