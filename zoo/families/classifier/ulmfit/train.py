"""Training ULMFiT (Howard and Ruder 2018).

The language model is adapted to the target text. The classifier is then trained by gradual unfreezing, with
discriminative learning rates, and last it is blended with a linear model.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.artifacts.results import Row, Table
from zoo.artifacts.weights import WEIGHTS, save_weights
from zoo.batching import END, shuffled_batches
from zoo.data.tokenizers import Tokenizer
from zoo.data.tokens import Tokens
from zoo.errors import ZooError
from zoo.families.base import Job, Trained
from zoo.families.classifier.calibration import fit_blend
from zoo.families.classifier.data import Dataset, read_dataset, require_readable
from zoo.families.classifier.linear import LINEAR_WEIGHTS, LinearModel
from zoo.families.classifier.linear_training import fit_with_validation
from zoo.families.classifier.privacy import DistinctRows
from zoo.families.classifier.ulmfit.config import UlmfitConfig, UlmfitMetadata, UlmfitTraining
from zoo.families.classifier.ulmfit.model import UlmfitClassifier
from zoo.families.classifier.ulmfit.network import UlmfitNetwork
from zoo.nn.awd_lstm import AwdLstm
from zoo.nn.devices import choose_device
from zoo.nn.layers import tune_only
from zoo.nn.saving import arrays_of, count_parameters
from zoo.progress import report
from zoo.training.distributed import DistributedContext, process_group
from zoo.training.loop import History, fit, joined_log, summary
from zoo.training.next_token import NextToken
from zoo.training.optimizers import ParameterGroup
from zoo.training.task import Loss, Task

Encoded = tuple[Sequence[list[int]], np.ndarray]
MIN_STEPS_AN_EPOCH = 10


class UnfreezingStage(Task):
    """One stage of gradual unfreezing: trains the head and the `unfrozen` layers below it."""

    network: UlmfitNetwork

    def __init__(
        self,
        network: UlmfitNetwork,
        training: Encoded,
        validation: Encoded,
        multi_label: bool,
        unfrozen: int,
        settings: UlmfitTraining,
        processes: DistributedContext,
        seed: int,
    ) -> None:
        super().__init__(settings, processes)
        if self.part_size < 2:
            raise ZooError("Batch normalisation needs two rows in each part of a batch. Raise 'training.batch_size'.")
        self.network = network.to(processes.device)
        self._tuning, self._multi_label, self._seed = settings, multi_label, seed
        (self._texts, self._targets), self._validation = training, validation
        layers = [list(layer.parameters()) for layer in (network.head, *reversed(network.encoder.layers))]
        self._layers = [*layers, [network.encoder.embedding]][: unfrozen + 1]
        network.requires_grad_(False)
        for layer in self._layers:
            for parameter in layer:
                parameter.requires_grad_(True)

        self._steps = max(MIN_STEPS_AN_EPOCH, math.ceil(len(self._texts) / settings.batch_size))
        self.epoch_ends = [self._steps * (epoch + 1) for epoch in range(settings.epochs)]
        self._lengths = np.array([len(text) for text in self._texts])
        self._epoch = -1
        # The square root of the imbalance lifts rare labels without drowning the common ones.
        fractions = self._targets.mean(axis=0).clip(1e-6, 1 - 1e-6)
        weights = np.sqrt((1 - fractions) / fractions) if multi_label else fractions**-0.5 / np.sqrt(fractions).sum()
        self._weights = self.to_device(weights.astype(np.float32))

    def groups(self) -> list[ParameterGroup]:
        """Discriminative learning rates: each layer's is lower than that of the one above."""
        rates = [self._tuning.layer_decay**-depth for depth in range(len(self.network.encoder.layers) + 1)]
        return list(map(ParameterGroup, self._layers, [*rates, self._tuning.embedding_rate]))

    def loss(self, network: nn.Module, step: int, part: int) -> Loss:
        rows = self._batch(step)[self.rows(part)]
        half = self._tuning.max_tokens // 2
        texts = [
            text if len(text) <= 2 * half else text[:half] + text[-half:] for text in (self._texts[row] for row in rows)
        ]
        lengths = np.array([len(text) + 1 for text in texts])
        ids = np.full((lengths.max(), len(texts)), END)
        for column, text in enumerate(texts):
            ids[1 : len(text) + 1, column] = text
        logits = network(self.to_device(ids), self.to_device(lengths))
        loss = self._criterion(logits, self._targets[rows])
        return Loss(loss, loss, int(lengths.sum()))

    def validate(self) -> dict[str, float]:
        texts, targets = self._validation
        logits = self.network.read(texts)
        right = (logits > 0) == targets if self._multi_label else logits.argmax(axis=1) == targets.argmax(axis=1)
        return {"loss": self._criterion(self.to_device(logits), targets).item(), "accuracy": float(right.mean())}

    def _criterion(self, logits: Tensor, targets: np.ndarray) -> Tensor:
        wanted = self.to_device(targets.astype(np.float32))
        if self._multi_label:
            return nn.functional.binary_cross_entropy_with_logits(logits, wanted, pos_weight=self._weights)
        losses = nn.functional.cross_entropy(
            logits, wanted, label_smoothing=self._tuning.label_smoothing, reduction="none"
        )
        return torch.mean(losses * (wanted * self._weights).sum(dim=1))

    def _batch(self, step: int) -> np.ndarray:
        epoch, index = divmod(step, self._steps)
        if epoch != self._epoch:
            random, size = np.random.default_rng([self._seed, epoch]), self.settings.batch_size
            self._batches, self._epoch = shuffled_batches(self._lengths, self._steps, size, random), epoch
        batch: np.ndarray = self._batches[index]
        return batch


class UlmfitTrainer:
    """The data and the network of one training run."""

    def __init__(self, config: UlmfitConfig, job: Job, processes: DistributedContext) -> None:
        self.config, self.job, self.processes = config, job, processes
        self.dataset: Dataset = read_dataset(job.data, config.split, config.multi_label)
        artifact = job.parents[str(config.parent)].artifact
        parent: Any = job.parents[str(config.parent)].model  # A language model; families do not import each other.
        self.tokenizer: Tokenizer = parent.tokenizer
        texts = self.dataset.splits["train"].texts + self.dataset.unlabelled
        if config.pretrained:
            require_readable(texts, artifact.manifest.name, self._unknown)
        self.training, self.validation = (
            self._encode(*self.dataset.splits[split]) for split in ("train", "validation")
        )
        torch.manual_seed(config.seed)
        self.network = UlmfitNetwork(self.tokenizer.size, len(self.dataset.labels), config.model)
        self.language_model = AwdLstm(self.tokenizer.size, config.model)
        self.language_model.encoder = self.network.encoder
        if config.pretrained:
            self.language_model.load_state_dict(parent.network.state_dict())
        else:
            self.network.encoder.initialize()
        shared = DistinctRows(texts, config.min_rows).shared(map(self.tokenizer.encode, texts))
        tune_only(self.network.encoder.embedding, {END, *shared})

    def _unknown(self, word: str) -> list[bool]:
        # A byte outside ASCII is part of a character that has no piece of its own.
        pieces = ((token, self.tokenizer.pieces[token]) for token in self.tokenizer.encode(word))
        return [
            token in self.tokenizer.unprintable or (len(piece) == 1 and not piece.isascii())
            for token, piece in pieces
            if piece != b" "
        ]

    def _encode(self, texts: list[str], targets: np.ndarray) -> Encoded:
        return [self.tokenizer.encode(text) for text in texts], targets

    def adapt(self, folder: Path) -> History:
        """Tune the language model on the training text, unlabelled rows included."""
        name, source = next(iter(self.config.data.items()))
        tokens = Tokens.of(name, [*self.training[0], *map(self.tokenizer.encode, self.dataset.unlabelled)])
        settings = self.config.adapting
        # A tiny file is read several times over, to fill one batch.
        source = source.model_copy(update={"weight": max(1.0, settings.batch_size * settings.window / len(tokens.ids))})
        validation = Tokens.of(name, self.validation[0])
        task = NextToken(
            self.language_model, tokens, validation, {name: source}, settings, self.processes, self.config.seed
        )
        return fit(task, folder, self.config.seed)

    def stage(self, unfrozen: int) -> UnfreezingStage:
        settings = self.config.training
        if unfrozen <= self.config.model.layers:
            settings = settings.model_copy(update={"epochs": 1})
        seed = self.config.seed + unfrozen
        return UnfreezingStage(
            self.network,
            self.training,
            self.validation,
            self.dataset.multi_label,
            unfrozen,
            settings,
            self.processes,
            seed,
        )

    def fit(self) -> Iterator[History]:
        """Each stage has its own checkpoint, so a rerun passes over the finished ones."""
        everything = self.config.model.layers + 1
        if self.config.pretrained:
            report("Adapting the language model")
            yield self.adapt(self.job.work / "adapting")
        for unfrozen in range(0 if self.config.pretrained else everything, everything + 1):
            report(f"Training the classifier with {unfrozen} of {everything} layers unfrozen")
            yield fit(self.stage(unfrozen), self.job.work / f"unfrozen-{unfrozen}", self.config.seed + unfrozen)


def train(config: UlmfitConfig, job: Job) -> Trained | None:
    with process_group(choose_device(job.device)) as processes:
        run = UlmfitTrainer(config, job, processes)
        labels, multi_label, splits, *_ = run.dataset
        rows_table = run.dataset.announce()
        histories = list(run.fit())
    if not processes.writes:
        return None

    report("Blending with the linear model")
    validation, language = splits["validation"], config.languages[0]
    vectors = job.parents[config.vectors.parent].model if config.vectors else None
    network_logits = run.network.read(run.validation[0])
    linear, linear_logits = fit_with_validation(run.dataset, language, config.min_rows, vectors)

    def learn(network: np.ndarray | None, logits: np.ndarray | None) -> UlmfitMetadata:
        blend = fit_blend(network, logits, validation.targets, multi_label)
        return UlmfitMetadata(labels=labels, multi_label=multi_label, blend=blend, splitting=linear.splitting)

    def alone(model: LinearModel, logits: np.ndarray) -> UlmfitClassifier:
        return UlmfitClassifier(run.network, model, run.tokenizer, learn(None, logits))

    baselines = {"TF-IDF alone": lambda: alone(*fit_with_validation(run.dataset, language, config.min_rows))}
    if vectors is not None:
        baselines["TF-IDF with word vectors"] = lambda: alone(linear, linear_logits)
    baselines["ULMFiT alone" if config.pretrained else "network alone"] = lambda: UlmfitClassifier(
        run.network, linear, run.tokenizer, learn(network_logits, None)
    )

    save_weights(job.output / WEIGHTS, arrays_of(run.network), config.storage)
    save_weights(job.output / LINEAR_WEIGHTS, linear.arrays, "float16")
    (job.output / run.tokenizer.FILE).write_bytes(run.tokenizer.content)
    learned = learn(network_logits, linear_logits)
    blend: list[Row] = [
        ["network's weight", learned.blend.network],
        ["linear model's weight", learned.blend.linear],
    ]
    blend += [[f"threshold of {label}", value] for label, value in zip(labels, learned.blend.thresholds, strict=False)]
    return Trained(
        parameters=count_parameters(run.network) + linear.arrays["weights"].size,
        training=summary(histories),
        learned=learned.model_dump(),
        log=joined_log(histories[1:] if config.pretrained else histories),
        baselines=baselines,
        tables=[
            Table(title="Chosen on validation rows", columns=["setting", "value"], rows=blend),
            rows_table,
        ],
    )
