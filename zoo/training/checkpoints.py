"""Atomic checkpoints. They belong to a run and never enter an artifact."""

import pickle
from pathlib import Path
from typing import Any

import torch

from zoo.errors import ZooError
from zoo.files import staged


def save(path: Path, state: dict[str, Any]) -> None:
    for leftover in path.parent.glob(f".partial-*{path.suffix}"):
        leftover.unlink()
    with staged(path) as partial, partial.open("wb") as stream:
        torch.save(state, stream)


def load(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        raise ZooError(f"The checkpoint {path} is damaged. Delete it to train from the start.") from error
    return state


def random_state(device: torch.device) -> list[torch.Tensor]:
    on_device = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return [torch.get_rng_state(), *on_device]


def set_random_state(state: list[torch.Tensor], device: torch.device) -> None:
    torch.set_rng_state(state[0])
    if device.type != "cpu" and len(state) > 1:
        torch.get_device_module(device).set_rng_state(state[1], device)
