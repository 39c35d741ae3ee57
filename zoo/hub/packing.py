"""Sequence packing (Krell et al. 2021): a training batch's texts share a few rows, and attend only to themselves.

Groups of like length would give matrices of ever new shapes, and a CPU compiles its bfloat16 kernels for each shape.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

# The architectures that take positions and a full attention mask, and whether their positions follow the padding id.
POSITIONS_FOLLOW_PADDING = {"bert": False, "roberta": True, "xlm-roberta": True}
LEAST_WIDTH = 64


def can_pack(transformer: Any) -> bool:
    return transformer.config.model_type in POSITIONS_FOLLOW_PADDING


def first_fit(lengths: np.ndarray, width: int) -> np.ndarray:
    """Where each text starts in rows of `width` that are laid end to end. The longest are placed first."""
    used, starts = np.zeros(len(lengths), np.int64), np.zeros(len(lengths), np.int64)
    for text in np.argsort(-lengths, kind="stable"):
        row = np.argmax(used + lengths[text] <= width)
        starts[text] = row * width + used[row]
        used[row] += lengths[text]
    return starts


def packed_states(transformer: Any, texts: Sequence[Sequence[int]], middle: Sequence[int] = ()) -> tuple[Tensor, ...]:
    """For token ids on a CPU: the states [texts, time, width] of the last and any `middle` layers, and their mask."""
    lengths, config = np.array([len(text) for text in texts]), transformer.config
    width = max(LEAST_WIDTH, 1 << int(lengths.max() - 1).bit_length())
    starts, times = first_fit(lengths, width), np.arange(lengths.max())
    mask = times < lengths[:, None]
    places = np.where(mask, starts[:, None] + times, 0)

    # Padding has the owner 0, and so attends to itself.
    laid_out = np.zeros((3, (starts.max() // width + 1) * width), np.int64)
    text_numbers, text_times = mask.nonzero()
    laid_out[:, places[mask]] = np.concatenate(texts), text_times, text_numbers + 1
    ids, positions, owners = torch.from_numpy(laid_out).unflatten(1, (-1, width))
    if POSITIONS_FOLLOW_PADDING[config.model_type]:
        positions = positions + config.pad_token_id + 1
    apart = torch.where(owners[:, None, :, None] == owners[:, None, None, :], 0.0, -torch.inf)

    # On a CPU, the fused attention kernel's backward pass is the slower.
    usual = config._attn_implementation
    transformer.set_attn_implementation("eager")
    try:
        inputs = {"position_ids": positions, "token_type_ids": torch.zeros_like(ids), "attention_mask": apart}
        outputs = transformer(input_ids=ids, **inputs, output_hidden_states=bool(middle))
    finally:
        transformer.set_attn_implementation(usual)
    layers = outputs.last_hidden_state, *(outputs.hidden_states[layer] for layer in middle)
    unpacked = (torch.nn.functional.embedding(torch.from_numpy(places), states.flatten(0, 1)) for states in layers)
    return *unpacked, torch.from_numpy(mask)
