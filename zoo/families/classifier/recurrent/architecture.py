"""The recurrent classifier's entry in the table of architectures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from zoo.families.classifier.heads.architecture import Headed
from zoo.families.classifier.heads.config import Learned
from zoo.families.classifier.heads.model import Detector
from zoo.families.classifier.recurrent import vocabulary
from zoo.families.classifier.recurrent.config import Config, OurTable
from zoo.families.classifier.recurrent.network import Recurrent
from zoo.families.contract import Job
from zoo.nn.devices import choose_device
from zoo.nn.saving import restore
from zoo.settings import parse
from zoo.store.artifact import Artifact
from zoo.store.weights import WEIGHTS, load_weights

if TYPE_CHECKING:
    from zoo.families.classifier.heads.builder import Builder


class Recurrents(Headed):
    schema = Config

    def parents(self, config: Any) -> list[str]:
        ours = [table.parent for table in config.embeddings.values() if isinstance(table, OurTable)]
        return super().parents(config) + ours

    def builder(self, config: Config, job: Job, texts: Sequence[str]) -> "Builder":
        from zoo.families.classifier.recurrent.builder import RecurrentBuilder

        return RecurrentBuilder(config, job, texts)

    def inherited(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {section: settings[section] for section in ("cleaning", "tokenizer", "model")}

    def onnx_graph(self, model: Any) -> Any:
        from zoo.families.classifier.recurrent.graph import build_graph

        return build_graph(model.networks)

    def load(self, config: Config, artifact: Artifact, device: str | None) -> Detector:
        learned = parse(Learned, artifact.manifest.learned, f"The manifest in {artifact.folder}")
        tokenizer = vocabulary.Vocabulary.load(artifact.path(vocabulary.FILE), config)
        saved, place, networks = load_weights(artifact.path(WEIGHTS)), choose_device(device), []
        # A frozen embedding is saved once, with the first fold.
        shared = {"embedding": saved["0.embedding"]} if "0.embedding" in saved else {}
        for fold in range(config.folds):
            own = {name.partition(".")[2]: array for name, array in saved.items() if name.startswith(f"{fold}.")}
            networks.append(
                restore(lambda: Recurrent(len(tokenizer.tokens), config.model, learned.outputs), shared | own, place)
            )
        return Detector(networks, tokenizer, learned)


ARCHITECTURE = Recurrents()
