"""A classifier from encoder-multilingual against Sentence Transformers with scikit-learn's logistic regression."""

import copy
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zoo
from benchmarks.measuring import Result, show
from zoo.errors import import_extra

PARENT, TRAINING_ROWS, SENTENCES, COMMENTS = "encoder-multilingual", 140, 120, 32
# Each of their forms is timed with each of these, and the best is timed again in turns with ours.
BATCH_SIZES, ROUNDS = (4, 8, 16, 32), 2
# Our precision, theirs, and the ratio to reach.
COMPARISONS = (("float32", "float32", 1.5), ("bfloat16", "bfloat16", 1.1), ("bfloat16", "int8", 0.8))
Predict = Callable[..., object]


def our_classifiers(rows: Sequence[tuple[str, str]], precisions: Sequence[str]) -> dict[str, Predict]:
    """They also read four middle layers and the character n-grams."""
    with TemporaryDirectory() as folder:
        settings = {"model.tuning": "frozen"}
        out = zoo.finetune(PARENT, rows, Path(folder, "model"), set=settings, device="cpu")
        return {precision: zoo.load(out, "cpu", precision=precision).predict_proba for precision in precisions}


def their_classifiers(encoder: Any, rows: Sequence[tuple[str, str]], precisions: Sequence[str]) -> dict[str, Predict]:
    import torch
    from sklearn.linear_model import LogisticRegression

    forms = {"float32": encoder}
    if "bfloat16" in precisions:
        forms["bfloat16"] = copy.deepcopy(encoder).bfloat16()
        # torch is retiring this. It scales by the whole batch, so a text's answer depends on the others.
        with warnings.catch_warnings(action="ignore"):
            forms["int8"] = torch.ao.quantization.quantize_dynamic(encoder, {torch.nn.Linear})
    texts, labels = map(list, zip(*rows, strict=True))
    regression = LogisticRegression(C=10).fit(encoder.encode(texts, normalize_embeddings=True), labels)

    def predict(form: Any, texts: list[str], batch_size: int) -> object:
        return regression.predict_proba(form.encode(texts, batch_size=batch_size, normalize_embeddings=True))

    return {precision: partial(predict, form) for precision, form in forms.items()}


def long_comments(encoder: Any) -> list[str]:
    """Of about as many tokens as they read. They would drop the rest of a longer text, and zoo would read it."""
    from benchmarks.toxicity import texts

    limit = encoder.max_seq_length
    comments = [" ".join(text.split()) for text in texts("jigsaw_test", 1000)]
    lengths = map(len, encoder.tokenizer(comments, verbose=False)["input_ids"])
    return [text for text, length in zip(comments, lengths, strict=True) if 0.75 * limit <= length <= limit][:COMMENTS]


def seconds(predict: Predict, texts: list[str]) -> float:
    start = time.process_time()
    predict(texts)
    return time.process_time() - start


def compare(kind: str, texts: list[str], ours: dict[str, Predict], theirs: dict[str, Predict]) -> Iterator[Result]:
    runs = {("ours", precision): predict for precision, predict in ours.items()}
    for precision, predict in theirs.items():
        sized = (partial(predict, batch_size=size) for size in BATCH_SIZES)
        runs["theirs", precision] = min(sized, key=partial(seconds, texts=texts))
    for predict in ours.values():
        predict(texts)
    times = [[seconds(predict, texts) for predict in runs.values()] for _ in range(ROUNDS)]
    rates = {run: len(texts) / min(own) for run, own in zip(runs, zip(*times, strict=True), strict=True)}
    for own, other, limit in COMPARISONS:
        if own in ours:
            speeds = rates["ours", own], rates["theirs", other]
            title = f"{kind} a second, our {speeds[0]:.0f} in {own} over Sentence Transformers' {speeds[1]:.0f}"
            yield Result(f"{title} in {other}", speeds[0] / speeds[1], limit, True)


def measure() -> Iterator[Result]:
    import torch

    from benchmarks.finetuning import TOPICS_TEST, TOPICS_TRAIN, rows_of
    from zoo.nn.devices import has_fast_bfloat16
    from zoo.workflows.recipes import read_recipe

    source, library = read_recipe(PARENT).encoder, import_extra("sentence_transformers", "bench")
    encoder = library.SentenceTransformer(source.repository, revision=source.commit, device="cpu")
    training = rows_of(TOPICS_TRAIN)
    training = training[:: len(training) // TRAINING_ROWS]
    precisions = ["float32", "bfloat16"] if has_fast_bfloat16(torch.device("cpu")) else ["float32"]
    ours, theirs = our_classifiers(training, precisions), their_classifiers(encoder, training, precisions)
    yield from compare("Malay sentences", [text for text, _ in rows_of(TOPICS_TEST)[:SENTENCES]], ours, theirs)
    yield from compare("long Jigsaw comments", long_comments(encoder), ours, theirs)


if __name__ == "__main__":
    raise SystemExit(show(measure()))
