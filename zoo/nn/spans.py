"""Reading one long text as a batch of its own spans, by iterating to a fixed point (multiple shooting).

One text is read at the speed of memory, since each token needs all the recurrent weights. But an LSTM forgets: after
some hundreds of tokens, its state no longer shows where it began. So all spans are first read from a guess, and then
again from the state in which the span before ended, until their states meet those of the last reading.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from zoo.nn.lstm import State

SPANS, BLOCK = 8, 64
# For a shorter text, reading each span's start again would take all that was saved.
MIN_TOKENS = 6144
# About ten times what float32's rounding alone makes two readings differ by.
TOLERANCE = 1e-5


def read_in_spans(
    read: Callable[[Tensor, State], tuple[Tensor, State]], ids: Tensor, state: State
) -> tuple[Tensor, State]:
    """What `read` gives for `ids` [time, 1]: the last layer's states [time, 1, width], and the state after them."""
    length = len(ids) // SPANS
    blocks = ids[: SPANS * length].reshape(SPANS, length).T.split(BLOCK)
    outputs, reached = dict[int, Tensor](), dict[int, State]()
    ends = _each(lambda part: part.expand(SPANS, -1), state)
    # Each reading makes one more span exact, even for a network that never forgets.
    for _ in range(SPANS):
        current = _each(lambda first, end: torch.cat([first, end[:-1]]), state, ends)
        for index, block in enumerate(blocks):
            outputs[index], current = read(block, current)
            if has_met := index in reached and _is_close(current, reached[index]):
                break
            reached[index] = current
        ends = reached[len(blocks) - 1]
        if has_met:
            break
    states = torch.cat([output.transpose(0, 1) for output in outputs.values()], dim=1).flatten(0, 1)[:, None]
    state = _each(lambda end: end[-1:], ends)
    if len(ids) > len(states):
        rest, state = read(ids[len(states) :], state)
        states = torch.cat([states, rest])
    return states, state


def _each(function: Callable[..., Tensor], *states: State) -> State:
    return [
        (function(*(layer[0] for layer in layers)), function(*(layer[1] for layer in layers)))
        for layers in zip(*states, strict=True)
    ]


def _is_close(first: State, second: State) -> bool:
    return all(
        torch.allclose(one, other, TOLERANCE, TOLERANCE)
        for layers in zip(first, second, strict=True)
        for one, other in zip(*layers, strict=True)
    )
