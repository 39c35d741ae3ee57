"""Coreference resolution: grouping a text's mentions by the entity that they refer to.

A text goes through `text` (tokens and tags), `embedder` (a pretrained encoder), `features` (mention attributes and
candidate antecedents) and `network` (the rankers). `model` has the interface with the rule and feature resolvers, and
`neural` has the neural resolver.
`entities` adds the rules of `spans`, `speakers`, `names` and `traits` to it, with the constrained `decoding`.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from zoo.artifacts.artifact import Artifact
from zoo.artifacts.manifest import read_words
from zoo.artifacts.weights import WEIGHTS, load_weights
from zoo.errors import ZooError
from zoo.families.base import EvalRequest, EvalResult, Family, Job, Loaded, Trained
from zoo.families.coref import display
from zoo.families.coref.config import CorefConfig, ResolverMetadata
from zoo.families.coref.embedder import load_embedder
from zoo.families.coref.entities import neural_resolver
from zoo.families.coref.featurizer import WORDS, Featurizer
from zoo.families.coref.language import NOT_ENGLISH
from zoo.families.coref.model import FeatureResolver, Resolver, RuleResolver
from zoo.families.coref.network import FeatureRanker, NeuralRanker
from zoo.families.coref.text import TAGGER, Tagger
from zoo.nn.devices import choose_device
from zoo.nn.linear import use_fast_linear
from zoo.nn.saving import restore
from zoo.progress import silence
from zoo.settings import parse

if TYPE_CHECKING:
    from zoo.training.distributed import DistributedContext
    from zoo.training.task import Task


class CorefFamily(Family[CorefConfig, Resolver]):
    file_evaluation = "both"
    reads_whole_files = True
    shows_colours = True
    formats = {"conll": display.as_conll, "html": display.as_page, "rewritten": display.as_rewritten}
    format_options = {"rewritten": {"rewrite": True}}

    def inherit(self, config: CorefConfig, parents: Mapping[str, Loaded]) -> CorefConfig:
        for artifact, model in parents.values():
            if not isinstance(model, Resolver):
                raise ZooError(f"A resolver takes its parent's tagger, and {artifact.reference} is not a resolver.")
        return config

    def check(self, config: CorefConfig, request: EvalRequest) -> None:
        from zoo.families.coref.evaluate import evaluation_documents

        evaluation_documents(request)

    def train(self, config: CorefConfig, job: Job) -> Trained | None:
        from zoo.families.coref.train import train

        return train(config, job)

    def ablations(self, config: CorefConfig) -> dict[str, CorefConfig]:
        return {study.title: config.with_study(study) for study in config.studies}

    def train_ablation(self, config: CorefConfig, job: Job, model: Resolver) -> Resolver:
        from zoo.families.coref.train import train_ablation

        return train_ablation(config, job, model.tagger)

    def first_task(self, config: CorefConfig, job: Job, processes: "DistributedContext") -> "Task":
        from zoo.families.coref.train import read_inputs, set_up

        return set_up(config, read_inputs(config, job), job, processes)[1] or super().first_task(config, job, processes)

    def load(
        self,
        config: CorefConfig,
        artifact: Artifact,
        device: str | None,
        *,
        rule: str | None = None,
        scheme: str | None = None,
    ) -> Resolver:
        weights, torch_device = load_weights(artifact.path(WEIGHTS)), choose_device(device)
        tagger = Tagger(weights.pop(TAGGER, None))
        if config.method == "rules":
            return RuleResolver(tagger, config.rule).using(rule, scheme)
        if config.method == "features":
            ranker = restore(lambda: FeatureRanker(config.model), weights, torch_device)
            return FeatureResolver(tagger, ranker).using(rule, scheme)
        schemes = parse(ResolverMetadata, artifact.manifest.learned, f"The manifest in {artifact.folder}").schemes
        encoder = load_embedder(artifact.paths, config.encoder.layers, torch_device) if config.encoder else None
        featurizer, width = Featurizer(read_words(artifact.path(WORDS)), encoder), encoder.width if encoder else 0
        network = restore(
            lambda: NeuralRanker(len(featurizer.words), width, len(schemes), config.model), weights, torch_device
        )
        use_fast_linear(network)
        return neural_resolver(config, tagger, network, featurizer, schemes).using(rule, scheme)

    def evaluate(self, config: CorefConfig, model: Resolver, request: EvalRequest) -> EvalResult:
        from zoo.families.coref.evaluate import evaluate

        return evaluate(config, model, request)

    def check_text(self, model: Resolver, text: str) -> None:
        model.check_length(text)

    def run(
        self,
        model: Resolver,
        texts: list[str],
        *,
        rule: str | None = None,
        scheme: str | None = None,
        rewrite: bool = False,
    ) -> Iterator[dict[str, Any]]:
        model = model.using(rule, scheme)
        for text in texts:
            # `remarks` tells of the texts that are not English, once for all of them.
            with silence():
                clusters, rewritten = model.resolve_and_rewrite(text) if rewrite else (model.resolve(text), text)
            result = {"clusters": [[mention._asdict() for mention in cluster] for cluster in clusters]}
            yield {**result, "rewritten": rewritten} if rewrite else result

    def remarks(self, model: Resolver, text: str, result: dict[str, Any]) -> list[str]:
        return [] if result["clusters"] or model.reads(text) else [NOT_ENGLISH]

    def show(self, text: str, result: dict[str, Any]) -> str:
        return display.for_terminal(text, result)
