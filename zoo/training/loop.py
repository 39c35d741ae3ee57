"""The one training loop, for every torch family.

It has gradient accumulation, bfloat16 mixed precision, distributed data parallelism (DDP), exact resuming from
checkpoints, and selection of the weights with the lowest validation loss.
"""

import json
import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from zoo.artifacts.migration import migrate_weights
from zoo.artifacts.results import Training
from zoo.errors import ZooError
from zoo.files import write_text
from zoo.nn.devices import describe_device, has_fast_bfloat16
from zoo.progress import report
from zoo.training import checkpoints
from zoo.training.optimizers import Optimizer
from zoo.training.task import Loss, Task

CHECKPOINT, LOG = "checkpoint.pt", "metrics.jsonl"


@dataclass
class History:
    """What a run has done so far, over all its restarts."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    hardware: str = ""
    log: list[dict[str, float]] = field(default_factory=list)

    def validation_losses(self) -> list[float]:
        return [entry["validation_loss"] for entry in self.log if "validation_loss" in entry]


def summary(histories: Sequence[History]) -> Training:
    """The work of one or more stages, for a card."""
    return Training(
        seconds=sum(history.seconds for history in histories),
        hardware=histories[-1].hardware,
        steps=sum(history.step for history in histories),
        tokens=sum(history.tokens for history in histories),
    )


def joined_log(histories: Sequence[History]) -> list[dict[str, float]]:
    """The stages' logs as one, with the steps running on."""
    log, start = [], 0
    for history in histories:
        log += [entry | {"step": entry["step"] + start} for entry in history.log]
        start += history.step
    return log


class TrainStep:
    """Takes optimiser steps on a task, without ever waiting for the device."""

    def __init__(self, task: Task) -> None:
        self.task, device = task, task.processes.device
        self.optimizer = Optimizer(task.groups(), task.settings)
        self.network: nn.Module = DistributedDataParallel(task.network) if task.processes.count > 1 else task.network
        precision = task.settings.precision
        self.mixed = has_fast_bfloat16(device) if precision == "auto" else precision == "bfloat16"

    @property
    def hardware(self) -> str:
        """The devices and the precision in words, for a card."""
        processes = self.task.processes
        devices = describe_device(processes.device)
        if processes.count > 1:
            devices = f"{processes.count} x {devices}"
        return f"{devices}, bfloat16" if self.mixed else f"{devices}, float32"

    def step(self, step: int, rate_fraction: float) -> tuple[Tensor, int]:
        """Return the reported loss, still on the device, and the tokens that this process read."""
        task, parts = self.task, self.task.settings.accumulation
        losses: list[Loss] = []
        for part in range(parts):
            wrapper = self.network if isinstance(self.network, DistributedDataParallel) else None
            # Gradients are exchanged once a step, with its last part.
            with wrapper.no_sync() if wrapper and part < parts - 1 else nullcontext():
                with torch.autocast(task.processes.device.type, torch.bfloat16, enabled=self.mixed):
                    losses.append(task.loss(self.network, step, part))
                (losses[-1].objective / parts if parts > 1 else losses[-1].objective).backward()
        self.optimizer.step(rate_fraction * losses[0].rate_scale)
        reported = [loss.reported.detach() for loss in losses]
        return torch.stack(reported).mean() if parts > 1 else reported[0], sum(loss.tokens for loss in losses)


def fit(task: Task, folder: Path, seed: int) -> History:
    """Train, or resume from `folder`. The network ends with the weights that did best on validation data."""
    settings, processes, network = task.settings, task.processes, task.network
    total = min(task.epoch_ends[-1], settings.max_steps or task.epoch_ends[-1])
    validation_steps = {*task.epoch_ends, total}
    train_step = TrainStep(task)
    optimizer = train_step.optimizer
    history, best = History(), {}
    # Each process needs its own dropout masks.
    torch.manual_seed(seed + 1 + processes.rank)

    if saved := processes.first(checkpoints.load(folder / CHECKPOINT) if processes.writes else None):
        history = History(**saved["history"])
        weights, best = migrate_weights(saved["network"]), migrate_weights(saved["best"])
        if weights.keys() != _trained_state(network).keys():
            raise ZooError(
                f"The checkpoint {folder / CHECKPOINT} does not fit this network. "
                "Delete that file to train its stage from the start."
            )
        network.load_state_dict(weights, strict=False)
        optimizer.load_state_dict(saved["optimizer"])
        # With another number of processes the rows are divided differently, and each starts from a fresh state.
        if len(saved["processes"]) == processes.count:
            checkpoints.set_random_state(saved["processes"][processes.rank]["random"], processes.device)
            task.restore(saved["processes"][processes.rank]["carried"])
        report(f"Resuming at step {history.step} of {total}")

    losses: list[Tensor] = []
    tokens, clock = 0, time.perf_counter()
    network.train()
    while history.step < total:
        rate_fraction = optimizer.schedule(history.step, total)
        loss, read = train_step.step(history.step, rate_fraction)
        losses.append(loss)
        tokens += read
        history.step += 1

        validates = history.step in validation_steps
        saves = validates or history.step % settings.checkpoint_steps == 0
        if not saves and history.step % settings.log_steps:
            continue

        # Reading a loss makes the host wait, so that is done only here, and always before a checkpoint.
        means, counts = zip(*processes.gather((torch.stack(losses).mean().item(), tokens)), strict=True)
        seconds = time.perf_counter() - clock
        speed = sum(counts) / seconds
        entry = {
            "step": history.step,
            "loss": sum(means) / len(means),
            "learning_rate": rate_fraction * settings.learning_rate,
            "tokens_per_second": speed,
        }
        weights_finite = not saves or all(parameter.isfinite().all() for parameter in _trained_state(network).values())
        _require_finite(entry["loss"] if weights_finite else math.nan, history.step, folder)
        history.tokens += sum(counts)
        history.log.append(entry)
        left = timedelta(seconds=round(seconds / len(losses) * (total - history.step)))
        report(f"step {history.step}/{total}  loss {entry['loss']:.3f}  {speed:,.0f} tokens/s  {left} left")

        if validates:
            optimizer.swap_average()
            network.eval()
            with torch.no_grad():
                metrics = processes.first(task.validate())
            _require_finite(metrics["loss"], history.step, folder)
            if metrics["loss"] < min(history.validation_losses(), default=math.inf):
                best = {name: tensor.to("cpu", copy=True) for name, tensor in _trained_state(network).items()}
            network.train()
            optimizer.swap_average()
            entry |= {f"validation_{name}": value for name, value in metrics.items()}
            optimizer.observe(history.validation_losses())
            report("validation  " + "  ".join(f"{name} {value:.4f}" for name, value in metrics.items()))

        history.seconds += time.perf_counter() - clock
        history.hardware = train_step.hardware
        if saves:
            own = processes.gather({"random": checkpoints.random_state(processes.device), "carried": task.carried()})
            if processes.writes:
                state = {"network": _trained_state(network), "optimizer": optimizer.state_dict(), "processes": own}
                checkpoints.save(folder / CHECKPOINT, state | {"history": asdict(history), "best": best})
        if processes.writes:
            write_text(folder / LOG, "".join(json.dumps(entry) + "\n" for entry in history.log))
        losses, tokens, clock = [], 0, time.perf_counter()

    network.load_state_dict(best, strict=False)
    network.eval()
    return history


def _trained_state(network: nn.Module) -> dict[str, Tensor]:
    """The state without frozen weights, which can be a hundred times the rest."""
    frozen = {name for name, weight in network.named_parameters(remove_duplicate=False) if not weight.requires_grad}
    return {name: tensor for name, tensor in network.state_dict().items() if name not in frozen}


def _require_finite(loss: float, step: int, folder: Path) -> None:
    if not math.isfinite(loss):
        kept = f" The last good checkpoint is kept in {folder}." if (folder / CHECKPOINT).exists() else ""
        raise ZooError(
            f"The loss stopped being finite by step {step}.{kept} Lower 'training.learning_rate' and train again."
        )
