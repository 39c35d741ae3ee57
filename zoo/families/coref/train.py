"""Training a resolver: the tagger, then the ranker as a task for the training loop, then calibration.

A batch is made of whole documents. The neural ranker trains with word dropout, on cached embeddings from its frozen
encoder.
"""

import itertools
import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zoo.artifacts.weights import WEIGHTS, save_weights
from zoo.data.coreference.document import Document
from zoo.data.vector_files import look_up
from zoo.errors import ZooError
from zoo.families.base import Job, Trained
from zoo.families.coref.calibration import SchemeValidation
from zoo.families.coref.config import Calibration, CorefConfig, ResolverMetadata
from zoo.families.coref.data import SchemeDocuments, read_schemes
from zoo.families.coref.embedder import load_embedder
from zoo.families.coref.entities import neural_resolver
from zoo.families.coref.evaluate import given_mention_metrics
from zoo.families.coref.features import candidates
from zoo.families.coref.featurizer import WORDS, Featurizer, passage_batch
from zoo.families.coref.model import FeatureResolver, Resolver, RuleResolver
from zoo.families.coref.names import name_lists
from zoo.families.coref.network import FeatureRanker, GoldMentions, NeuralRanker, PassageBatch, TrainingExample
from zoo.families.coref.neural import EncodedText, NeuralResolver
from zoo.families.coref.swapping import swap_names
from zoo.families.coref.text import TAGGER, Tagger, normalize_word, passages, retokenize, tokenize, train_tagger
from zoo.families.coref.traits import Cues
from zoo.files import cached
from zoo.hub import encoders
from zoo.nn.devices import choose_device, has_fast_bfloat16
from zoo.nn.layers import padding_mask
from zoo.nn.saving import arrays_of, count_parameters
from zoo.progress import report
from zoo.training import checkpoints
from zoo.training.distributed import DistributedContext, process_group
from zoo.training.loop import CHECKPOINT, History, fit, summary
from zoo.training.optimizers import ParameterGroup
from zoo.training.task import Loss, Task

# Raise this when the same text and encoder would give other vectors, so that old caches are not used.
EMBEDDING_CACHE_VERSION = 2
# The threshold for validation during training.
THRESHOLD = -0.5
# How often a document is read without the usual genders of its names, since most names are in no list.
GENDER_DROPOUT = 0.25
MALAY_SHARE = 0.25


class RankingTask(Task):
    def __init__(
        self,
        resolver: FeatureResolver | NeuralResolver,
        documents: int,
        config: CorefConfig,
        processes: DistributedContext,
    ) -> None:
        super().__init__(config.training, processes)
        self.network, self._resolver = resolver.network.to(processes.device), resolver
        self._config, self._documents = config, documents
        self._steps = -(-documents // config.training.batch_size)
        self.epoch_ends = [self._steps * (epoch + 1) for epoch in range(config.training.epochs)]

    def groups(self) -> list[ParameterGroup]:
        hidden = {
            name: weight
            for name, weight in self.network.named_parameters()
            if "weight" in name and min(weight.shape) > 8
        }
        rest = [weight for name, weight in self.network.named_parameters() if name not in hidden]
        parameter_groups = [ParameterGroup(rest)]
        if hidden:
            parameter_groups.append(ParameterGroup(list(hidden.values()), matrices=True))
        return parameter_groups

    def loss(self, network: nn.Module, step: int, part: int) -> Loss:
        epoch, index = divmod(step, self._steps)
        order = np.random.default_rng([self._config.seed, epoch]).permutation(self._documents)
        batch = np.resize(order, (self._steps, self.settings.batch_size))[index, self.rows(part)]
        examples, sizes = zip(*map(self._example, batch.tolist()), strict=True)
        loss = network(examples)
        return Loss(loss, loss, sum(sizes))

    @abstractmethod
    def _example(self, index: int) -> tuple[Any, int]:
        """What the network takes for a training document, and its number of words."""

    def _gold_mentions(self, document: Document) -> GoldMentions:
        resolver, device = self._resolver, self.processes.device
        attributes = (
            resolver.describe(document)[0] if isinstance(resolver, NeuralResolver) else resolver.attributes(document)
        )
        earlier = candidates(attributes, self._config.model.nearest).to(device)
        return GoldMentions(attributes.to(device), earlier, self.to_device(document.entities))


class FeatureRankingTask(RankingTask):
    def __init__(
        self,
        resolver: FeatureResolver,
        schemes: Mapping[str, SchemeDocuments],
        config: CorefConfig,
        processes: DistributedContext,
    ) -> None:
        training = [document for part in schemes.values() for document in part.training]
        super().__init__(resolver, len(training), config, processes)
        self._examples = [(self._gold_mentions(document), len(document.tokens)) for document in training]
        self._validation = [document for part in schemes.values() for document in part.validation]

    def _example(self, index: int) -> tuple[GoldMentions, int]:
        return self._examples[index]

    def validate(self) -> dict[str, float]:
        metrics = given_mention_metrics(self._resolver, self._validation)
        chosen = {name: metrics[name].value for name in ("conll_f1", "link_f1")}
        return {"loss": 1 - sum(chosen.values()) / len(chosen), **chosen}


class PreparedDocument(NamedTuple):
    document: Document
    features: Tensor
    vectors: np.ndarray
    gold: GoldMentions
    scheme: int


class NeuralRankingTask(RankingTask):
    _resolver: NeuralResolver

    def __init__(
        self,
        resolver: NeuralResolver,
        schemes: Mapping[str, SchemeDocuments],
        config: CorefConfig,
        processes: DistributedContext,
    ) -> None:
        super().__init__(resolver, sum(len(part.training) for part in schemes.values()), config, processes)
        self._training = [
            each for scheme, part in enumerate(schemes.values()) for each in self._prepare(part.training, scheme)
        ]
        self._validation = [self._prepare(part.validation, scheme) for scheme, part in enumerate(schemes.values())]

    def validate(self) -> dict[str, float]:
        """The loss is 1 minus the mean CoNLL F1, since the likelihood starts to worsen long before the F1 does."""
        metrics: dict[str, float] = {}
        for name, validation in zip(self._resolver.schemes, self._validations(), strict=True):
            calibration = Calibration(scheme=name, threshold=THRESHOLD)
            metrics |= {f"{name}_given": validation.given(calibration), f"{name}_raw": validation.raw(calibration)}
        return {"loss": 1 - sum(metrics.values()) / len(metrics), **metrics}

    @torch.no_grad()
    def calibrate(self) -> list[Calibration]:
        return [validation.calibrate() for validation in self._validations()]

    def _validations(self) -> Iterator[SchemeValidation]:
        for scheme, documents in enumerate(self._validation):
            encoded = [EncodedText(*self._resolver.network.read(self._passages(each))) for each in documents]
            yield SchemeValidation(self._resolver, scheme, [each.document for each in documents], encoded)

    def _prepare(self, documents: Sequence[Document], scheme: int) -> list[PreparedDocument]:
        featurizer, documents = self._resolver.featurizer, list(map(retokenize, documents))
        ends = np.cumsum([len(document.tokens) for document in documents])
        vectors = np.zeros((ends[-1], 0), np.float16)
        if featurizer.encoder and self._config.encoder:
            key = [
                EMBEDDING_CACHE_VERSION,
                self._config.encoder.model_dump(),
                [document.text for document in documents],
            ]
            folder = cached(
                "encoded", key, lambda folder: _encode(featurizer, documents, self.processes.device, folder)
            )
            vectors = np.memmap(folder / "vectors", np.float16, "c").reshape(ends[-1], -1)
        return [
            PreparedDocument(document, featurizer.features(document), own, self._gold_mentions(document), scheme)
            for document, own in zip(documents, np.split(vectors, ends[:-1]), strict=True)
        ]

    def _passages(self, prepared: PreparedDocument) -> PassageBatch:
        batch = passage_batch(prepared.features, torch.from_numpy(prepared.vectors), passages(prepared.document))
        words, vectors, lengths = (part.to(self.processes.device) for part in batch)
        return PassageBatch(words, vectors.float(), lengths)

    def _example(self, index: int) -> tuple[TrainingExample, int]:
        prepared = self._training[index]
        words = (read := self._passages(prepared)).words
        words[..., 0] *= torch.rand(words.shape[:2], device=words.device) >= self._config.training.word_dropout
        gold = prepared.gold
        if gold.attributes.cues.shape[1] and torch.rand(()) < GENDER_DROPOUT:
            cues = gold.attributes.cues.clone()
            cues[:, Cues._fields.index("usual_gender")] = 0
            gold = gold._replace(attributes=gold.attributes._replace(cues=cues))
        return TrainingExample(read, gold, prepared.scheme), len(prepared.features)


def _encode(featurizer: Featurizer, documents: Sequence[Document], device: torch.device, folder: Path) -> None:
    """The encoder is frozen, so it reads each document once and not in every epoch."""
    report(f"Encoding {len(documents)} documents")
    fast = torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))
    with (folder / "vectors").open("wb") as stream, fast:
        for _, vectors, lengths in itertools.chain.from_iterable(map(featurizer.batches, documents)):
            stream.write(vectors.cpu()[padding_mask(lengths, vectors.shape[1])].half().numpy().tobytes())


class TrainingInputs(NamedTuple):
    """The documents, the tagger, and the files of any pretrained encoder."""

    schemes: dict[str, SchemeDocuments]
    tagger: Tagger
    files: dict[str, Path]


def read_inputs(config: CorefConfig, job: Job, tagger: Tagger | None = None) -> TrainingInputs:
    """With no `tagger`, the parent's is taken, or else one is trained."""
    schemes = read_schemes(config, job.data)
    if config.parent and isinstance(parent := job.parents[config.parent].model, Resolver):
        tagger = parent.tagger
    if tagger is None:
        tagger = train_tagger([document for part in schemes.values() for document in part.training])
    return TrainingInputs(schemes, tagger, encoders.fetch(config.encoder) if config.encoder else {})


def set_up(
    config: CorefConfig, inputs: TrainingInputs, job: Job, processes: DistributedContext
) -> tuple[Resolver, RankingTask | None]:
    schemes, tagger, files = inputs
    if config.method == "rules":
        return RuleResolver(tagger, config.rule), None
    torch.manual_seed(config.seed)
    if config.method == "features":
        ranker = FeatureResolver(tagger, FeatureRanker(config.model))
        return ranker, FeatureRankingTask(ranker, schemes, config, processes)
    schemes = {name: part._replace(training=_augment(part.training, config)) for name, part in schemes.items()}
    encoder = load_embedder(files, config.encoder.layers, processes.device) if config.encoder else None
    featurizer = Featurizer(_vocabulary(config, inputs.schemes), encoder)
    network = NeuralRanker(len(featurizer.words), encoder.width if encoder else 0, len(schemes), config.model)
    if config.model.vectors:
        fetched = job.data[config.model.vectors]
        vectors, found = look_up(fetched.files[0], featurizer.words, fetched.source.encoding)
        if vectors.shape[1] != config.model.embedding_width:
            raise ZooError(f"The vectors are {vectors.shape[1]} wide. Set 'model.embedding_width' to that.")
        network.tables[0].data[1:][torch.from_numpy(found)] = torch.from_numpy(vectors[found])
    resolver = neural_resolver(config, tagger, network, featurizer, [Calibration(scheme=name) for name in schemes])
    return resolver, NeuralRankingTask(resolver, schemes, config, processes)


def train(config: CorefConfig, job: Job) -> Trained | None:
    with process_group(choose_device(job.device)) as processes:
        inputs = read_inputs(config, job)
        resolver, history = _fit(config, inputs, job, processes)
    if not processes.writes:
        return None
    arrays, learned, encoder_parameters, external = {TAGGER: inputs.tagger.weights}, ResolverMetadata(), 0, {}
    if isinstance(resolver, FeatureResolver | NeuralResolver):
        arrays |= arrays_of(resolver.network)
    if isinstance(resolver, NeuralResolver):
        (job.output / WORDS).write_bytes(json.dumps(resolver.featurizer.words, ensure_ascii=False).encode())
        learned = ResolverMetadata(schemes=resolver.calibrations)
        if config.encoder and (encoder := resolver.featurizer.encoder):
            learned = ResolverMetadata(schemes=learned.schemes, credits=[config.encoder.credit()])
            encoder_parameters = count_parameters(encoder.transformer)
            external = encoders.references(config.encoder, inputs.files)
    save_weights(job.output / WEIGHTS, arrays, config.storage)
    return Trained(
        parameters=encoder_parameters + sum(array.size for array in arrays.values()),
        training=summary([history]) if history else None,
        learned=learned.model_dump(),
        log=history.log if history else [],
        baselines={"exact match": lambda: RuleResolver(inputs.tagger, "exact")} if history else {},
        external=external,
    )


def train_ablation(config: CorefConfig, job: Job, tagger: Tagger) -> Resolver:
    return _fit(config, read_inputs(config, job, tagger), job, DistributedContext(choose_device(job.device)))[0]


def _augment(documents: Sequence[Document], config: CorefConfig) -> list[Document]:
    """The documents, some of them with names from another culture."""
    lists = {culture: names for culture, names in name_lists("known").items() if culture != "english"}
    fraction, draws = config.training.name_swaps, np.random.default_rng(config.seed).random(len(documents))
    # Malay names have a grammar of their own to learn, so they get more than an equal share.
    return [
        swap_names(document, {"malay": lists["malay"]} if draw < fraction * MALAY_SHARE else lists, config.seed)
        if draw < fraction
        else document
        for document, draw in zip(documents, draws, strict=True)
    ]


def _vocabulary(config: CorefConfig, schemes: Mapping[str, SchemeDocuments]) -> list[str]:
    documents = (tokenize(document.text) for part in schemes.values() for document in part.training)
    counts = Counter(normalize_word(word) for document in documents for word in document.words())
    # A word that is seen once stays unknown, which teaches the network what to do with those.
    min_count = 1 if config.model.vectors else 2
    return [word for word, count in counts.most_common(config.model.vocabulary) if count >= min_count]


def _average_with_last(network: nn.Module, folder: Path) -> None:
    """Checkpoint averaging: the weights that did best on validation, with those of the last step."""
    if saved := checkpoints.load(folder / CHECKPOINT):
        last = saved["network"]
        network.load_state_dict(
            {name: (best.cpu() + last[name].cpu()) / 2 for name, best in network.state_dict().items()}
        )


def _fit(
    config: CorefConfig, inputs: TrainingInputs, job: Job, processes: DistributedContext
) -> tuple[Resolver, History | None]:
    resolver, task = set_up(config, inputs, job, processes)
    if task is None:
        return resolver, None
    report(f"Training {count_parameters(task.network):,} parameters on {', '.join(inputs.schemes)}")
    history = fit(task, job.work, config.seed)
    if isinstance(resolver, NeuralResolver) and isinstance(task, NeuralRankingTask):
        if config.model.clustering == "entities" and processes.writes:
            _average_with_last(task.network, job.work)
        resolver.calibrations = task.calibrate()
    return resolver, history
