"""Training a linear probe on a frozen encoder and n-grams, then tuning the encoder where that pays.

Tuning starts from a fitted linear layer (LP-FT, Kumar et al. 2022), and the probe is then fitted again on the tuned
encoder's states.
"""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zoo.artifacts.results import Row, Table, Training
from zoo.artifacts.weights import WEIGHTS, save_weights
from zoo.batching import mean_over_windows, shuffled_batches
from zoo.errors import import_extra
from zoo.families.base import Job, Trained
from zoo.families.classifier.calibration import fit_blend
from zoo.families.classifier.config import Blend
from zoo.families.classifier.data import UNLABELLED, Dataset, read_dataset
from zoo.families.classifier.encoder.tokenizer import EncoderTokenizer
from zoo.families.classifier.linear import LINEAR_WEIGHTS, LinearModel
from zoo.families.classifier.linear_training import character_model, fit_regression, fit_with_validation
from zoo.families.classifier.probe import reuse, ridge
from zoo.families.classifier.probe.config import ProbeConfig, ProbeMetadata
from zoo.families.classifier.probe.model import ProbeClassifier
from zoo.families.classifier.probe.network import ProbeNetwork
from zoo.families.classifier.probe.ridge import Features, Mix
from zoo.hub import encoders, sentence_encoders
from zoo.nn.devices import choose_device, describe_device
from zoo.nn.saving import count_parameters
from zoo.progress import report
from zoo.texts import chunks, even_text
from zoo.training.config import TrainingSettings
from zoo.training.distributed import DistributedContext, process_group
from zoo.training.loop import History, fit
from zoo.training.optimizers import ParameterGroup
from zoo.training.task import Loss, Task

# With fewer rows, the validation rows are too few to show whether tuning pays. With many, it is always tried.
MIN_ROWS_TO_TUNE, MANY_ROWS = 200, 2000


class LoraTask(Task):
    """Tunes the network on a trainer's training rows, with its labels balanced."""

    network: ProbeNetwork

    def __init__(
        self, network: ProbeNetwork, trainer: "ProbeTrainer", settings: TrainingSettings, processes: DistributedContext
    ) -> None:
        super().__init__(settings, processes)
        self.network, self._trainer, count = network, trainer, trainer.training_rows
        self._weights = ridge.row_weights(trainer.targets, trainer.multi_label).astype(np.float32)
        self._lengths = np.array([len(text) for text in trainer.encoded[:count]])
        self._steps = math.ceil(count / settings.batch_size)
        self.epoch_ends = [self._steps * (epoch + 1) for epoch in range(settings.epochs)]

    def groups(self) -> list[ParameterGroup]:
        return [ParameterGroup(list(self.network.trained().values()))]

    def loss(self, network: nn.Module, step: int, part: int) -> Loss:
        epoch, index = divmod(step, self._steps)
        random = np.random.default_rng([self._trainer.config.seed, epoch])
        rows = shuffled_batches(self._lengths, self._steps, self.settings.batch_size, random)[index][self.rows(part)]
        half = self.network.tokenizer.windowing.size // 2
        whole = (self._trainer.encoded[row] for row in rows)
        texts = [text if len(text) <= 2 * half else text[:half] + text[-half:] for text in whole]
        loss = self._criterion(network(texts, self.to_device(np.zeros((len(rows), 0)))).float(), rows)
        return Loss(loss, loss, sum(map(len, texts)))

    def validate(self) -> dict[str, float]:
        rows = np.arange(self._trainer.training_rows, len(self._weights))
        texts = [self._trainer.encoded[row] for row in rows]
        logits = mean_over_windows(self.network, texts, self.network.tokenizer.windowing.size)
        return {"loss": self._criterion(self.to_device(logits), rows).item()}

    def _criterion(self, logits: Tensor, rows: np.ndarray) -> Tensor:
        wanted = self.to_device(self._trainer.targets[rows].astype(np.float32))
        if self._trainer.multi_label:
            return nn.functional.binary_cross_entropy_with_logits(logits, wanted)
        losses = nn.functional.cross_entropy(logits, wanted, reduction="none")
        return torch.mean(losses * self.to_device(self._weights[rows]))


class Candidate(NamedTuple):
    """An encoder with every row's features, and the settings for a probe on them.

    `logits` are those of the `rows`, each from a model that has not learned from it. They calibrate the probe.
    """

    network: ProbeNetwork
    features: Features
    mix: Mix
    rows: np.ndarray
    logits: np.ndarray


class ProbeTrainer:
    """One run. It holds the training rows, followed by the validation rows."""

    def __init__(
        self, config: ProbeConfig, files: Mapping[str, Path], dataset: Dataset, processes: DistributedContext
    ) -> None:
        self.config, self._files, self._processes, self.multi_label = config, files, processes, dataset.multi_label
        training, validation = dataset.splits["train"], dataset.splits["validation"]
        # A copy of a row would give its answer away in cross-validation.
        parts = [_without_copies(*rows) for rows in (training, validation)]
        texts, self.training_rows = parts[0][0] + parts[1][0], len(parts[0][0])
        self.targets = np.vstack([parts[0][1], parts[1][1]])
        self.max_tokens = sentence_encoders.max_tokens(files)
        self.tokenizer = reuse.shared("tokenizer", config.encoder, lambda: EncoderTokenizer(files, self.max_tokens))
        self.encoded = self.tokenizer.encode(texts)
        self._names = self.tokenizer.encode([label.replace("_", " ") for label in dataset.labels])
        self.ngram_model, self._ngrams = character_model(
            texts, len(dataset.labels), config.languages[0], config.min_rows
        )
        self.history: History | None = None

    def network(self, rank: int) -> ProbeNetwork:
        torch.manual_seed(self.config.seed)
        labels = self.targets.shape[1]
        network = ProbeNetwork(self._files, self.tokenizer, labels, rank, self.config.encoder, to_tune=bool(rank))
        return network.to(self._processes.device).eval()

    def frozen(self) -> Candidate:
        network = self.network(rank=0)
        features = self._features(network)
        report("Choosing the settings by cross-validation")
        return Candidate(
            network, features, *ridge.cross_validate(features, self.targets, self.multi_label, self.config.seed)
        )

    def could_pay(self, frozen: Candidate) -> bool:
        """With few rows, tuning pays only where the sentence vector misses what the middle layers know."""
        rows, mix = len(self.targets), frozen.mix
        return rows >= MANY_ROWS or (rows >= MIN_ROWS_TO_TUNE and mix.middle >= mix.sentence)

    def tuned(self, frozen: Candidate, work: Path) -> Candidate:
        report("Tuning the encoder with LoRA")
        network = self.network(self.config.model.rank)
        network.set_output(*self.logistic_regression(frozen.features, slice(self.training_rows)))
        self.history = fit(LoraTask(network, self, self.config.training, self._processes), work, self.config.seed)
        features = self._features(network)
        # The tuned states fit the training rows too well for cross-validation to weigh them.
        half = (frozen.mix.sentence + frozen.mix.middle) / 2
        mix = frozen.mix._replace(sentence=half, middle=half)
        rows = np.arange(self.training_rows, len(self.targets))
        return Candidate(network, features, mix, rows, self._validation_logits(features, mix))

    def validation_loss(self, candidate: Candidate) -> float:
        logits = self._validation_logits(candidate.features, candidate.mix)
        return ridge.loss(logits, self.targets[self.training_rows :], self.multi_label)

    def logistic_regression(self, features: Features, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the bias of one on the sentence vectors alone."""
        return fit_regression(features.dense[rows, : features.widths[0]], self.targets[rows], self.multi_label)

    def _validation_logits(self, features: Features, mix: Mix) -> np.ndarray:
        training, validation = slice(self.training_rows), slice(self.training_rows, None)
        probe = ridge.fit_probe(features.of(training), self.targets[training], self.multi_label, mix)
        return probe.logits(features.of(validation))

    def _features(self, network: ProbeNetwork) -> Features:
        network.remove_output()
        blocks: list[np.ndarray] = []
        for texts in chunks(self.encoded):
            report(f"Encoding rows: {sum(map(len, blocks)):,} of {len(self.encoded):,} done")
            blocks.append(mean_over_windows(network, texts, self.tokenizer.windowing.size))
        names = mean_over_windows(network, self._names, self.tokenizer.windowing.size)[:, : network.widths[0]]
        return Features(np.concatenate(blocks), network.widths, self._ngrams, names)


def _without_copies(texts: Sequence[str], targets: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Each text once for each set of labels that it has."""
    kept = {(even_text(text), targets[row].tobytes()): row for row, text in enumerate(texts)}
    return [text for text, _ in kept], targets[list(kept.values())]


def train(config: ProbeConfig, job: Job) -> Trained | None:
    assert config.encoder is not None  # A parent has filled it in.
    if config.model.tuning != "frozen":
        # Tuning is decided only once every row is encoded.
        import_extra("transformers", "encoders")
    dataset = read_dataset(job.data, config.split, config.multi_label)
    notes = {"left out: no label" if note == UNLABELLED else note: count for note, count in dataset.notes.items()}
    rows_table = dataset._replace(notes=notes).announce()
    if config.parent:
        parent = job.parents[config.parent].artifact
        external = dict(parent.manifest.external)
        files = {name: parent.paths[name] for name in external}
    else:
        files = sentence_encoders.fetch(config.encoder)
        external = encoders.references(config.encoder, files)

    start, device = time.perf_counter(), choose_device(job.device)
    with process_group(device) as processes:
        trainer = ProbeTrainer(config, files, dataset, processes)
        chosen = frozen = trainer.frozen()
        settings: list[Row] = []
        if config.model.tuning == "lora" or (config.model.tuning == "auto" and trainer.could_pay(frozen)):
            tuned = trainer.tuned(frozen, job.work)
            before, after = map(trainer.validation_loss, (frozen, tuned))
            if config.model.tuning == "lora" or after < before:
                chosen = tuned
            settings += [["validation loss, frozen", before], ["validation loss, tuned", after]]
            report(f"Validation loss {before:.3f} frozen, {after:.3f} tuned")
    if not processes.writes:
        return None

    network, features, mix, rows, logits = chosen
    probe = ridge.fit_probe(features, trainer.targets, dataset.multi_label, mix)
    network.set_output(probe.dense, probe.bias)
    ngram_model = trainer.ngram_model.with_weights(probe.ngrams)
    arrays = {name: parameter.detach().cpu().numpy() for name, parameter in network.trained().items()}
    save_weights(job.output / WEIGHTS, arrays, config.storage)
    save_weights(job.output / LINEAR_WEIGHTS, ngram_model.arrays, "float16")
    # One regression gave both parts their weights, so they share one scale.
    blend = fit_blend(logits, None, trainer.targets[rows], dataset.multi_label)
    learned = ProbeMetadata(
        labels=dataset.labels,
        multi_label=dataset.multi_label,
        blend=blend.model_copy(update={"linear": blend.network}),
        splitting=ngram_model.splitting,
        max_tokens=trainer.max_tokens,
        tuned=chosen is not frozen,
        credits=[config.encoder.credit()],
    )

    def baseline(linear: LinearModel, blend: Blend) -> ProbeClassifier:
        return ProbeClassifier(frozen.network, linear, trainer.tokenizer, learned.model_copy(update={"blend": blend}))

    def tf_idf() -> ProbeClassifier:
        # It is never saved, so it may keep every n-gram.
        linear, logits = fit_with_validation(dataset, config.languages[0], min_rows=1)
        return baseline(linear, fit_blend(None, logits, dataset.splits["validation"].targets, dataset.multi_label))

    def encoder_alone() -> ProbeClassifier:
        frozen.network.set_output(*trainer.logistic_regression(frozen.features, slice(None)))
        count, thresholds = len(dataset.labels), [0.5] * len(blend.thresholds)
        return baseline(ngram_model, Blend(network=1, linear=0, bias=[0.0] * count, thresholds=thresholds))

    settings += [
        ["encoder", "tuned with LoRA" if learned.tuned else "frozen"],
        ["weight of the sentence vector, where the n-grams have 1", float(mix.sentence)],
        ["weight of the middle layers", float(mix.middle)],
        ["weight of the labels' names", mix.names],
        ["ridge penalty", mix.penalty],
    ]
    settings += [
        [f"threshold of {label}", value] for label, value in zip(dataset.labels, blend.thresholds, strict=False)
    ]
    return Trained(
        parameters=count_parameters(network) + probe.ngrams.size,
        training=Training(seconds=time.perf_counter() - start, hardware=describe_device(device)),
        learned=learned.model_dump(),
        log=trainer.history.log if trainer.history and learned.tuned else [],
        baselines={"TF-IDF": tf_idf, "encoder with logistic regression": encoder_alone},
        tables=[Table(title="Chosen by cross-validation", columns=["setting", "value"], rows=settings), rows_table],
        external=external,
    )
