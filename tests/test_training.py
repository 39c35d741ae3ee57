"""The training loop: it learns, resumes exactly, and loses nothing."""

import json
import math
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import tomli_w
import torch
from helpers import log_of, python, start
from torch.utils._python_dispatch import TorchDispatchMode

import zoo
from zoo import ZooError
from zoo.artifacts.weights import load_weights
from zoo.data.tokens import Tokens
from zoo.files import value_digest
from zoo.nn.awd_lstm import AwdLstm
from zoo.nn.config import Dropouts
from zoo.training import checkpoints, next_token, optimizers
from zoo.training.checkpoints import hardware_faults
from zoo.training.config import TrainingSettings
from zoo.training.distributed import DistributedContext
from zoo.training.loop import TrainStep
from zoo.training.next_token import NextToken, Windows
from zoo.training.optimizers import Optimizer, ParameterGroup
from zoo.workflows.recipes import read_recipe

RECIPE = "tiny-language-model"
EXACT = {f"model.dropout.{name}": 0.0 for name in Dropouts.model_fields} | {"storage": "float32", "training.epochs": 2}


def flags(overrides):
    return [f"--set={key}={value}" for key, value in overrides.items()]


def weights(folder):
    return load_weights(folder / "weights.safetensors")


def assert_close(first, second):
    for name, array in weights(first).items():
        np.testing.assert_allclose(weights(second)[name], array, atol=2e-3)


def stop_at(monkeypatch, count):
    """Interrupt training after `count` more steps."""
    step, left = TrainStep.step, iter(range(count, -1, -1))

    def interrupted(*arguments):
        if not next(left, 1):
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(TrainStep, "step", interrupted)


def test_the_tiny_language_model_learns_and_leaves_a_log_and_a_plot(tiny):
    folder = tiny("language-model")
    losses = [entry["validation_loss"] for entry in log_of(folder) if "validation_loss" in entry]
    assert losses[-1] < 0.7 * losses[0]
    assert {"loss", "learning_rate", "tokens_per_second"} <= log_of(folder)[0].keys()
    assert (folder / "training.png").read_bytes().startswith(b"\x89PNG")


def test_a_killed_run_ends_with_the_same_weights(tmp_path):
    overrides = {"training.checkpoint_steps": 7, "training.epochs": 12, "storage": "float32"}
    process = start("train", RECIPE, "--out", tmp_path / "killed", "--device", "cpu", *flags(overrides))
    while not (tmp_path / "killed" / "training" / "checkpoint.pt").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    process.kill()
    process.communicate()
    assert not (tmp_path / "killed" / "manifest.json").exists()
    killed, whole = (zoo.train(RECIPE, tmp_path / name, set=overrides, device="cpu") for name in ("killed", "whole"))
    assert (killed / "manifest.json").read_bytes() == (whole / "manifest.json").read_bytes()


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "muon", "precision": "bfloat16", "accumulation": 2},
        {"optimizer": "sgd", "learning_rate": 1.0, "peak_momentum": 0.8, "schedule": "cosine"},
        {
            "optimizer": "nt-asgd",
            "learning_rate": 30.0,
            "momentum": 0.0,
            "patience": 1,
            "continuous": True,
            "weight_decay": 0.0,
        },
    ],
    ids=lambda settings: settings["optimizer"],
)
def test_every_optimizer_resumes_exactly(tmp_path, monkeypatch, capsys, settings):
    overrides = {f"training.{key}": value for key, value in settings.items()} | {"training.checkpoint_steps": 9}
    whole = zoo.train(RECIPE, tmp_path / "whole", set=overrides, device="cpu")
    stop_at(monkeypatch, 76)
    with pytest.raises(KeyboardInterrupt):
        zoo.train(RECIPE, tmp_path / "stopped", set=overrides, device="cpu")
    stopped = zoo.train(RECIPE, tmp_path / "stopped", set=overrides, device="cpu")
    assert "Resuming at step 72" in capsys.readouterr().err
    assert (stopped / "manifest.json").read_bytes() == (whole / "manifest.json").read_bytes()


def test_a_classifier_resumes_across_its_stages(tiny, tmp_path, monkeypatch):
    overrides, whole = {"parent": str(tiny("language-model"))}, tiny("classifier")
    stop_at(monkeypatch, 48)
    with pytest.raises(KeyboardInterrupt):
        zoo.train("tiny-classifier", tmp_path, set=overrides, device="cpu")
    zoo.train("tiny-classifier", tmp_path, set=overrides, device="cpu")
    assert (tmp_path / "manifest.json").read_bytes() == (whole / "manifest.json").read_bytes()


def test_a_reorderer_resumes_with_its_counts_and_anchors(tmp_path, monkeypatch):
    whole = zoo.train("tiny-reorder", tmp_path / "whole", set={"training.epochs": 2}, device="cpu")
    stop_at(monkeypatch, 15)
    with pytest.raises(KeyboardInterrupt):
        zoo.train("tiny-reorder", tmp_path / "stopped", set={"training.epochs": 2}, device="cpu")
    stopped = zoo.train("tiny-reorder", tmp_path / "stopped", set={"training.epochs": 2}, device="cpu")
    assert (stopped / "manifest.json").read_bytes() == (whole / "manifest.json").read_bytes()


def test_another_seed_gives_other_weights(tmp_path):
    runs = [zoo.train(RECIPE, tmp_path / str(seed), set={"seed": seed, "training.max_steps": 2}) for seed in (0, 1)]
    assert not np.array_equal(*(weights(run)["encoder.embedding"] for run in runs))


def test_the_best_weights_are_kept_not_the_last(tmp_path, monkeypatch):
    losses, seen = iter([3.0, 1.0, 2.0]), []

    def validate(task):
        seen.append(task.network.output_bias.detach().cpu().numpy().copy())
        return {"loss": next(losses)}

    monkeypatch.setattr(NextToken, "validate", validate)
    zoo.train(RECIPE, tmp_path, set={"training.epochs": 3})
    assert [np.array_equal(weights(tmp_path)["output_bias"], bias) for bias in seen] == [False, True, False]


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    loss = NextToken.loss

    def spoiled(task, network, step, part):
        found = loss(task, network, step, part)
        return found._replace(objective=found.objective * math.nan) if step == 14 else found

    monkeypatch.setattr(NextToken, "loss", spoiled)
    with pytest.raises(ZooError, match=r"stopped being finite by step 15.*checkpoint is kept"):
        zoo.train(RECIPE, tmp_path, set={"training.checkpoint_steps": 5})
    saved = checkpoints.load(tmp_path / "training" / "checkpoint.pt")
    assert saved["history"]["step"] == 10
    assert all(tensor.isfinite().all() for tensor in saved["network"].values())
    assert not (tmp_path / "manifest.json").exists()


def test_a_failed_save_leaves_the_old_checkpoint(tmp_path):
    checkpoints.save(tmp_path / "checkpoint.pt", {"step": 1})
    with pytest.raises(Exception, match=r"pickle|local"):
        checkpoints.save(tmp_path / "checkpoint.pt", {"step": lambda: 2})
    assert checkpoints.load(tmp_path / "checkpoint.pt") == {"step": 1}
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("place", [0.0, 0.3, 0.6, 0.999])
def test_a_checkpoint_with_a_zeroed_block_is_refused(tmp_path, place):
    path = tmp_path / "checkpoint.pt"
    checkpoints.save(path, {"network": {"weight": torch.rand(20_000)}})
    content = bytearray(path.read_bytes())
    start = int(place * (len(content) - 4096))
    content[start : start + 4096] = bytes(4096)
    path.write_bytes(content)
    with pytest.raises(ZooError, match=r"checkpoint\.pt is damaged"):
        checkpoints.load(path)


def test_a_full_disk_keeps_the_old_checkpoint(tmp_path):
    code = """
import pathlib, resource, signal, sys, torch, zoo
from zoo.training import checkpoints
path = pathlib.Path(sys.argv[1])
checkpoints.save(path, {"step": 1})
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    checkpoints.save(path, {"weight": torch.rand(100_000)})
except zoo.ZooError as error:
    print(error)
"""
    assert "File too large. Put that right and run the same command" in python(code, tmp_path / "checkpoint.pt")
    assert checkpoints.load(tmp_path / "checkpoint.pt") == {"step": 1}


@pytest.mark.parametrize(
    "fault",
    [
        RuntimeError("CUDA error: an illegal memory access was encountered\nCompile with TORCH_USE_CUDA_DSA"),
        RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"),
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
        RuntimeError("MPS backend out of memory"),
    ],
)
def test_a_fault_of_the_gpu_says_how_to_resume(tmp_path, monkeypatch, fault):
    def fail(*_):
        raise fault

    monkeypatch.setattr(TrainStep, "step", fail)
    with pytest.raises(ZooError, match=r"\A.*run the same command again.*\Z"):
        zoo.train(RECIPE, tmp_path, device="cpu")


def test_another_error_is_not_blamed_on_the_gpu():
    with pytest.raises(RuntimeError, match="shapes"), hardware_faults():
        raise RuntimeError("mat1 and mat2 shapes cannot be multiplied")


def test_a_run_without_its_training_folder_is_seen_to_be_finished(tmp_path, monkeypatch):
    (tmp_path / ".partial-0123456789ab.json").touch()
    zoo.train(RECIPE, tmp_path, set={"training.max_steps": 2})
    shutil.rmtree(tmp_path / "training")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.delattr(TrainStep, "step")
    zoo.train(RECIPE, tmp_path, set={"training.max_steps": 2})
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    with pytest.raises(ZooError, match=r"a model with other settings or data\. Choose another folder with --out\.$"):
        zoo.train(RECIPE, tmp_path, set={"training.max_steps": 3})


@pytest.mark.parametrize(
    "settings",
    [
        {"patience": 2},
        {"optimizer": "adamw", "muon_learning_rate": 0.1},
        {"cycles": {"half": 3}},
        {"schedule": "cyclic", "hold": 0.2},
    ],
)
def test_a_training_key_that_would_do_nothing_is_refused(tmp_path, settings):
    values = {"name": "idle", "family": "language_model", "language": "ms", "data": {"text": {"path": "text.txt"}}}
    (tmp_path / "idle.toml").write_text(tomli_w.dumps(values | {"training": settings}))
    with pytest.raises(ZooError, match=f"training.{list(settings)[-1]}"):
        read_recipe(tmp_path / "idle.toml")


def test_a_run_from_before_a_setting_existed_resumes(tmp_path, capsys):
    zoo.train(RECIPE, tmp_path, set={"training.max_steps": 2})
    settings = json.loads((tmp_path / "manifest.json").read_bytes())["settings"]
    del settings["data"]["text"]["marks_in_words"]
    (tmp_path / "training" / "run").write_text(value_digest([settings, []]))
    (tmp_path / "manifest.json").unlink()
    zoo.train(RECIPE, tmp_path, set={"training.max_steps": 2})
    assert "Resuming at step 2" in capsys.readouterr().err


def test_an_existing_output_is_never_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ZooError, match="already holds other files"):
        zoo.train(RECIPE, tmp_path)
    run = zoo.train(RECIPE, tmp_path / "run", set={"training.max_steps": 2})
    before = (run / "weights.safetensors").read_bytes()
    with pytest.raises(ZooError, match="other settings or data"):
        zoo.train(RECIPE, run, set={"training.max_steps": 3})
    assert (run / "weights.safetensors").read_bytes() == before


def test_new_prose_changes_the_card_and_not_the_model(tmp_path):
    before = (zoo.train(RECIPE, tmp_path, set={"training.max_steps": 2}) / "manifest.json").read_bytes()
    zoo.train(RECIPE, tmp_path, set={"training.max_steps": 2, "card.summary": "Mended."})
    assert (tmp_path / "manifest.json").read_bytes() == before
    assert "Mended." in (tmp_path / "README.md").read_text()


def test_accumulation_equals_one_large_batch(tmp_path):
    assert_close(
        *(
            zoo.train(RECIPE, tmp_path / str(parts), set=EXACT | {"training.accumulation": parts}, device="cpu")
            for parts in (1, 4)
        )
    )


def test_two_processes_equal_one_and_resume_with_one_writer(tmp_path):
    script = tmp_path / "worker.py"
    script.write_text("""
import os, sys
from zoo.cli import main
from zoo.training.loop import TrainStep
step = TrainStep.step
stop = int(os.environ["STOP"])
TrainStep.step = lambda self, number, rate: os._exit(3) if number == stop else step(self, number, rate)
main()
""")

    def torchrun(stop):
        command = [
            "env",
            f"STOP={stop}",
            "GLOO_SOCKET_IFNAME=" + ("lo0" if sys.platform == "darwin" else "lo"),
            sys.executable,
        ]
        command += [
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=2",
            "--rdzv-backend=c10d",
            "--rdzv-endpoint=127.0.0.1:0",
            "--local-addr=127.0.0.1",
        ]
        arguments = ["train", RECIPE, "--device=cpu", f"--out={tmp_path / 'two'}", *flags(overrides)]
        return subprocess.run([*command, script, *arguments], capture_output=True, text=True)

    overrides = EXACT | {"training.checkpoint_steps": 10}
    assert torchrun(stop=25).returncode != 0
    done = torchrun(stop=-1)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Resuming at step 20") == 1
    assert done.stdout.splitlines() == [str(tmp_path / "two")]
    one = zoo.train(RECIPE, tmp_path / "one", set=overrides, device="cpu")
    assert_close(one, tmp_path / "two")
    assert [entry["step"] for entry in log_of(tmp_path / "two")] == [entry["step"] for entry in log_of(one)]


def test_the_reference_cycle():
    settings = read_recipe("awd-lstm-ms-reference").training
    optimizer = Optimizer([ParameterGroup([torch.nn.Parameter(torch.zeros(1))])], settings)
    for progress, rate, momentum in ((0, 0.8, 0.95), (1 / 33, 8, 0.85), (17 / 33, 4.4, 0.9), (1, 0.8, 0.95)):
        assert optimizer.schedule(round(progress * 3300), 3300) * settings.learning_rate == pytest.approx(
            rate, abs=1e-3
        )
        assert optimizer.state_dict()["parts"][0]["param_groups"][0]["momentum"] == pytest.approx(momentum, abs=1e-3)


@pytest.mark.parametrize("native_bfloat16", [False, True])
def test_muon_takes_the_same_steps_as_torchs(monkeypatch, native_bfloat16):
    monkeypatch.setattr(optimizers, "has_fast_bfloat16", lambda device: native_bfloat16)
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(48, 16)) for _ in range(2))
    both = [
        optimizers.Muon([{"params": [ours], "lr": 0.1}], weight_decay=0.1),
        torch.optim.Muon([theirs], lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    for gradient in torch.randn(3, 48, 16):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimizer in both:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=4e-3, rtol=0)


def test_nt_asgd_averages_once_validation_stalls():
    weight = torch.nn.Parameter(torch.zeros(1))
    settings = TrainingSettings(
        optimizer="nt-asgd", patience=2, learning_rate=1.0, momentum=0.0, weight_decay=0.0, clip=9.0
    )
    optimizer = Optimizer([ParameterGroup([weight])], settings)
    optimizer.observe([5, 4, 3, 4.5])
    assert not optimizer.state_dict()["average"]
    optimizer.observe([5, 4, 3, 4.5, 4.5])
    for _ in range(3):
        weight.grad = -torch.ones(1)
        optimizer.step(1.0)
    optimizer.swap_average()
    assert weight.item() == pytest.approx(2)
    optimizer.swap_average()
    assert weight.item() == pytest.approx(3)


def next_token_steps(**settings):
    config = read_recipe(RECIPE, {f"training.{name}": value for name, value in settings.items()})
    ids = np.random.default_rng(0).integers(0, 30, 40_000)
    tokens = Tokens(ids, np.arange(0, len(ids) + 1, 20), {"text": range(2000)})
    network, sources = AwdLstm(30, config.model), {"text": next(iter(config.data.values()))}
    torch.manual_seed(0)
    network.encoder.initialize()
    processes = DistributedContext(torch.device("cpu"))
    return TrainStep(NextToken(network, tokens, tokens, sources, config.training, processes, 0))


@pytest.mark.parametrize("optimizer", ["adamw", "muon", "sgd"])
def test_a_step_does_nothing_that_would_wait_for_a_device(optimizer):
    waiting, names = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}, []

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            names.append(function.__name__)
            if function is torch.ops.aten.index.Tensor:
                assert all(index.dtype == torch.int64 for index in arguments[1])
            else:
                assert not waiting & set(function.tags), function
            return function(*arguments, **keywords or {})

    steps = next_token_steps(optimizer=optimizer)
    steps.step(0, 1.0)
    with Watching():
        steps.step(1, 1.0)
    assert "embedding.default" in names
    # Its batch was made with the first step's.
    assert "lift_fresh.default" not in names


def test_batches_made_ahead_are_those_made_for_each_step(monkeypatch):
    def losses(ahead):
        monkeypatch.setattr(next_token, "STEPS_AHEAD", ahead)
        steps = next_token_steps(accumulation=2, epochs=2)
        end = steps.task.epoch_ends[0]
        return [steps.step(step, 1.0) for step in range(end - 5, end + 5)]

    assert losses(3) == losses(1)


def test_windows_vary_run_on_and_follow_the_weights():
    tokens = Tokens.of("all", [[number] * 9 for number in range(1, 201)])
    tokens = Tokens(tokens.ids, tokens.bounds, {"light": range(100), "heavy": range(100, 200)})
    windows = Windows(tokens, {"light": 0.5, "heavy": 2.0}, rows=5, window=20, epochs=2, shuffle=True, seed=0)
    batches = [windows.at(step)[0] for step in range(windows.epoch_ends[-1])]
    assert len({len(batch) for batch in batches}) > 3
    assert np.array_equal(batches[0][-1], batches[1][0])
    counts = np.bincount(np.concatenate([batch[:-1].ravel() for batch in batches]))
    assert counts[1:].tolist() == [9] * 100 + [36] * 100
    assert np.array_equal(windows.at(3)[0], batches[3])


def test_lr_find_plots_and_suggests_a_rate_that_learns(cli, tmp_path):
    outcome = cli("lr-find", RECIPE, "--out", tmp_path / "plot.png", "--steps", 60)
    rate = float(outcome.out.removeprefix("--set training.learning_rate="))
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    log = log_of(zoo.train(RECIPE, tmp_path / "run", set={"training.learning_rate": rate}))
    assert log[-1]["loss"] < 0.8 * log[0]["loss"]
    assert "already exists" in cli("lr-find", RECIPE, "--out", tmp_path / "plot.png").err
