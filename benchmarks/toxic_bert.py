"""toxicity-en against toxic-bert, through transformers in float32 and as int8 ONNX."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from benchmarks.measuring import Result
from benchmarks.toxicity import texts
from zoo.batching import Limits, padded_groups

COMMENTS, ROUNDS = 6000, 3
# Each kind of text, and how many of them toxic-bert reads: it would take minutes over them all.
KINDS = {"chat lines": ("reddit_test", 200), "Jigsaw comments": ("jigsaw_test", 50)}
# It is timed with each of these numbers of tokens in a batch, and the best counts.
BATCH_TOKENS = (256, 1024)
HELD = {("chat lines", "as int8 ONNX"): 60}
Network = Callable[[np.ndarray, np.ndarray], object]


def their_networks(folder: Path) -> tuple[Any, dict[str, tuple[Network, int]]]:
    """Its tokenizer, and each form of the network with the ratio that toxicity-en must reach."""
    import onnxruntime
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    from zoo.workflows.recipes import read_recipe

    source = read_recipe("toxicity-en").embeddings["toxic-bert"]
    place = {"pretrained_model_name_or_path": source.repository, "revision": source.commit}
    model = AutoModelForSequenceClassification.from_pretrained(**place).eval()

    @torch.inference_mode()
    def in_torch(ids: np.ndarray, mask: np.ndarray) -> object:
        return model(torch.from_numpy(ids), torch.from_numpy(mask)).logits

    # ONNX Runtime's own way: fuse what its optimiser recognises, and then quantise.
    exported, fused, quantised = (str(folder / f"{name}.onnx") for name in ("exported", "fused", "quantised"))
    example = torch.ones((2, 8), dtype=torch.long), torch.ones((2, 8), dtype=torch.long).tril(5)
    axes = {name: {0: "batch", 1: "tokens"} for name in ("input_ids", "attention_mask")}
    torch.onnx.export(model, example, exported, input_names=list(axes), dynamic_axes=axes, dynamo=False)
    optimized = optimize_model(exported, "bert", model.config.num_attention_heads, model.config.hidden_size)
    optimized.save_model_to_file(fused)
    quantize_dynamic(fused, quantised, extra_options={"DefaultTensorType": 1})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(quantised, options, providers=["CPUExecutionProvider"])

    def in_onnx(ids: np.ndarray, mask: np.ndarray) -> object:
        kinds = {"tensor(int32)": np.int32, "tensor(int64)": np.int64}
        given = zip(session.get_inputs(), (ids, mask), strict=True)
        return session.run(None, {each.name: array.astype(kinds[each.type]) for each, array in given})

    forms = {"through transformers": (in_torch, 300), "as int8 ONNX": (in_onnx, 100)}
    return AutoTokenizer.from_pretrained(**place), forms


def their_rate(tokenizer: Any, network: Network, comments: list[str], batch_tokens: int) -> float:
    """In batches sorted by length. It cuts a comment at 512 tokens, where toxicity-en reads the whole."""
    start = time.process_time()
    encoded = tokenizer(comments, truncation=True)["input_ids"]
    for _, ids, lengths in padded_groups(encoded, Limits(batch_tokens, batch_tokens // 16)):
        network(ids, (np.arange(ids.shape[1]) < lengths[:, None]).astype(np.int64))
    return len(comments) / (time.process_time() - start)


def our_rate(comments: list[str]) -> float:
    """A model that was just loaded has read none of the comments, so its cache of words does not help it."""
    model = zoo.load("toxicity-en", "cpu")
    model.predict_proba("A first call sets things up, café.")
    start = time.process_time()
    model.predict_proba(comments)
    return len(comments) / (time.process_time() - start)


def measure() -> Iterator[Result]:
    import torch

    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        tokenizer, forms = their_networks(Path(folder))
    for kind, (source, count) in KINDS.items():
        comments = texts(source, COMMENTS)
        step = len(comments) // count
        spread = sorted(comments, key=len)[step // 2 :: step]
        ours = max(our_rate(comments) for _ in range(ROUNDS))
        for form, (network, limit) in forms.items():
            theirs = max(their_rate(tokenizer, network, spread, size) for size in BATCH_TOKENS)
            title = f"{kind} a second, our {ours:,.0f} over toxic-bert's {theirs:.1f} {form}"
            yield Result(title, ours / theirs, limit, True, HELD.get((kind, form)))
