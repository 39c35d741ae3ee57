import csv
import json

import numpy as np
import pytest
import torch
from helpers import SENTENCES, TOPICS, edit_manifest, save
from sklearn.metrics import f1_score

import zoo
from zoo import ZooError
from zoo.data.fetch import fetch
from zoo.families.classifier.calibration import fit_blend
from zoo.families.classifier.config import RowSplit
from zoo.families.classifier.data import read_dataset
from zoo.families.classifier.linear_training import train_linear
from zoo.families.classifier.ulmfit.config import UlmfitTraining
from zoo.families.classifier.ulmfit.train import UnfreezingStage
from zoo.metrics.classification import classification_metrics
from zoo.source import Source
from zoo.training.distributed import DistributedContext
from zoo.workflows.finetune import finetune_recipe
from zoo.workflows.load import resolve

ROWS = list(csv.reader(TOPICS.read_text().splitlines()))[1:]
LINES = SENTENCES.read_text().splitlines()


def dataset(path):
    return read_dataset({"rows": fetch(Source(path=str(path)))}, RowSplit())


def test_the_network_itself_learns(tiny, tmp_path):
    topics = dict(zip(("dapur", "warung", "kantin"), ["food"] * 3, strict=True))
    rows = [[line, next((topics[word] for word in line.split() if word in topics), "other")] for line in LINES]
    folder = zoo.finetune(
        tiny("language-model"), save(tmp_path / "rows.csv", ["text", "label"], rows), tmp_path / "my model"
    )
    results = resolve(folder).results()
    assert {study.system: study.value > 0.9 for study in results.studies if study.name == "accuracy"} == {
        "TF-IDF alone": True,
        "ULMFiT alone": True,
    }
    assert [table.title.partition(":")[0] for table in results.tables[:2]] == ["Each label", "Confusion matrix"]
    model = zoo.load(folder)
    assert (zoo.info(folder).name, model.labels) == ("my-model", ["food", "other"])
    assert model.predict("Ibu memasak nasi di dapur.")[:2] == ("food", ["food"])
    assert sum(model.thresholds.values()) == pytest.approx(1)
    assert zoo.verify(folder, data=tmp_path).passed


def test_word_vectors_label_words_that_no_row_has():
    groups = ["doktor", "ubat", "hospital"], ["kereta", "lori", "bas"]
    texts = [f"{word} {other}" for group in groups for word in group for other in ("itu", "kami", "di sana")]
    targets = np.eye(2, dtype=bool).repeat(9, axis=0)
    unseen = ["Jururawat", "klinik", "motosikal", "teksi"]
    linear = train_linear(texts, targets, False, zoo.load("malay2vec"))
    assert linear.logits(unseen).argmax(axis=1).tolist() == [
        0,
        0,
        1,
        1,
    ]


def test_vectors_of_the_same_language_and_licence_are_used_and_credited(tiny, tmp_path):
    def vectors_for(parent, **overrides):
        return finetune_recipe(parent, TOPICS, tmp_path, None, None, None, None, overrides).vectors

    copy = zoo.download("awd-lstm-ms", tmp_path / "copy")
    edit_manifest(copy, lambda manifest: manifest.update(license="mit"))
    assert vectors_for("awd-lstm-ms").parent == f"malay2vec@{zoo.info('malay2vec').version}"
    assert not any([vectors_for("awd-lstm-ms", vectors=False), vectors_for(copy), vectors_for(tiny("language-model"))])

    overrides = {"vectors.parent": str(tiny("word-vectors")), "training.epochs": 1}
    folder = zoo.finetune(tiny("language-model"), TOPICS, tmp_path / "out", set=overrides)
    assert [parent.name for parent in resolve(folder).manifest.parents] == ["tiny-language-model", "tiny-word-vectors"]
    assert str(tiny("word-vectors")) not in (folder / "manifest.json").read_text()
    assert zoo.load(folder).predict("Ibu memasak nasi.").label == "makanan"
    with pytest.raises(ZooError, match="must be word vectors"):
        zoo.finetune(tiny("language-model"), TOPICS, tmp_path / "other", set={"vectors.parent": "awd-lstm-ms"})


def test_the_end_of_a_long_document_counts(tiny):
    network = zoo.load(tiny("classifier"), "cpu").network
    texts = [[5] * 3000 + [ending] * 5 for ending in (300, 301)]
    whole = network(torch.tensor([[0, *text] for text in texts]).T, torch.tensor([3006, 3006]))
    np.testing.assert_allclose(network.read(texts), whole.detach(), atol=1e-3)
    assert not np.allclose(*network.read(texts), atol=1e-3)


def test_layers_unfreeze_from_the_top_at_falling_rates(tiny):
    network = zoo.load(tiny("classifier"), "cpu").network
    rows = [[1], [2]], np.eye(3, dtype=bool)[:2]
    for unfrozen, trained in enumerate([{"head"}, {"head", "layers.1"}, {"head", "layers.1", "layers.0"}]):
        stage = UnfreezingStage(
            network, rows, rows, False, unfrozen, UlmfitTraining(), DistributedContext(torch.device("cpu")), 0
        )
        names = [name for name, parameter in network.named_parameters() if parameter.requires_grad]
        assert {"head" if name.startswith("head") else name[8:16] for name in names} == trained
        assert [group.rate for group in stage.groups()] == pytest.approx([1, 1 / 2.6, 1 / 2.6**2][: unfrozen + 1])


@pytest.mark.parametrize("form", ["separated", "columns", "lists"])
def test_every_form_of_multi_label_reads_the_same(tmp_path, form):
    found = [[label for label in ("dapur", "pagi") if label in line] for line in LINES[:80]]
    if form == "lists":
        path = tmp_path / "rows.jsonl"
        path.write_text(
            "\n".join(json.dumps({"text": line, "tags": labels}) for line, labels in zip(LINES, found, strict=False))
        )
    else:
        cells = [
            ["; ".join(labels)] if form == "separated" else [int("dapur" in labels), int("pagi" in labels)]
            for labels in found
        ]
        header = ["text", "labels"] if form == "separated" else ["text", "dapur", "pagi"]
        path = save(tmp_path / "rows.csv", header, [[line, *row] for line, row in zip(LINES, cells, strict=False)])
    read = dataset(path)
    assert (read.labels, read.multi_label) == (["dapur", "pagi"], True)
    pairs = [pair for rows in read.splits.values() for pair in zip(*rows, strict=True)]
    assert len(pairs) == 80
    assert all(targets.tolist() == ["dapur" in text, "pagi" in text] for text, targets in pairs)


def test_a_multi_label_model_can_find_several_or_none(tiny, tmp_path):
    rows = [[line, "|".join(label for label in ("dapur", "pagi") if label in line)] for line in LINES[:300]]
    folder = zoo.finetune(
        tiny("language-model"), save(tmp_path / "rows.csv", ["text", "labels"], rows), tmp_path / "out"
    )
    both, neither = zoo.load(folder).predict(
        ["Ibu memasak nasi di dapur pagi tadi.", "Ayah memandu bas di bandar malam ini."]
    )
    assert sorted(both.labels) == ["dapur", "pagi"]
    assert neither[:2] == (None, [])
    assert zoo.evaluate(folder, tmp_path / "rows.csv")["micro_f1"] > 0.9


def test_case_spacing_and_delimiter_do_not_change_the_data(tmp_path):
    rows = [[text, f" {label.upper()} " if number % 7 == 0 else label] for number, (text, label) in enumerate(ROWS)]
    messy, clean = dataset(save(tmp_path / "rows.csv", ["Text", "Mood"], rows, delimiter=";")), dataset(TOPICS)
    assert messy.labels == clean.labels == ["bacaan", "kenderaan", "makanan"]
    for split, (texts, targets) in clean.splits.items():
        assert messy.splits[split].texts == texts
        assert np.array_equal(messy.splits[split].targets, targets)
        assert targets.any(axis=0).all()


@pytest.mark.parametrize(
    "labels", [["007", "7", "NA"], ["Food, drink", "Travel", "science/technology"], ["3,5", "3", "4,5"]]
)
def test_labels_stay_as_typed(tmp_path, labels):
    read = dataset(
        save(
            tmp_path / "rows.csv",
            ["text", "label"],
            [[line, labels[number % 3]] for number, line in enumerate(LINES[:30])],
        )
    )
    assert (read.labels, read.multi_label) == (sorted(labels, key=str.casefold), False)


def test_a_label_or_text_typed_another_way_is_the_same(tiny, tmp_path):
    labels = ["kafé", "teh", "kafé", "teh", "kafe\u0301", "teh.", "ｔｅｈ"]
    rows = [[line, labels[number % 7]] for number, line in enumerate(LINES[:35])]
    assert dataset(save(tmp_path / "rows.csv", ["text", "label"], rows)).labels == ["kafé", "teh"]
    np.testing.assert_allclose(*zoo.load(tiny("classifier")).predict_proba(["di kafé", " di  kafe\u0301"]), atol=1e-6)


def test_no_row_is_dropped_silently_and_no_text_is_on_two_sides(tmp_path):
    rows = [*ROWS, *([text.upper(), label] for text, label in ROWS), ["", "makanan"], ["Tiada label", ""]]
    read = dataset(save(tmp_path / "rows.csv", ["text", "label"], rows))
    assert sum(len(part.texts) for part in read.splits.values()) + sum(read.notes.values()) == len(rows)
    assert read.unlabelled == ["Tiada label"]
    assert sum(len({text.lower() for text in part.texts}) for part in read.splits.values()) == len(ROWS)


def test_a_test_file_is_kept_out_of_training(tiny, tmp_path, capsys):
    test = save(tmp_path / "test.csv", ["label", "text"], [row[::-1] for row in ROWS[:20]])
    folder = zoo.finetune(tiny("language-model"), TOPICS, tmp_path / "out", test=test, set={"training.epochs": 1})
    assert "left out: also in held-out data: 20" in capsys.readouterr().err
    assert resolve(folder).results().metrics[0].count == 20


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (["text", "label"], ROWS[:4], "at least 10"),
        (["text", "label"], [[text, "same"] for text, _ in ROWS], "needs two"),
        (["text", "label"], [[text, number] for number, (text, _) in enumerate(ROWS)], "not classes"),
        (["text", "mood", "shop"], [[text, label, label[0]] for text, label in ROWS], "'mood', 'shop'.*--label-column"),
        (ROWS[0], ROWS[1:], "add a header row"),
    ],
)
def test_a_file_that_cannot_teach_is_refused_with_the_cause(tiny, tmp_path, header, rows, message):
    with pytest.raises(ZooError, match=message):
        zoo.finetune(tiny("language-model"), save(tmp_path / "rows.csv", header, rows), tmp_path / "out")


def test_only_a_language_model_can_be_fine_tuned(tiny, tmp_path):
    with pytest.raises(ZooError, match="starts from a language model"):
        zoo.finetune(tiny("word-vectors"), TOPICS, tmp_path)


def test_an_unknown_label_in_evaluation_names_its_row(tiny, tmp_path):
    with pytest.raises(ZooError, match="row 3: 'sukan' is not one of"):
        zoo.evaluate(
            tiny("classifier"), save(tmp_path / "rows.csv", ["text", "label"], [["a", "MAKANAN"], ["b", "sukan"]])
        )


def test_a_file_without_labels_adapts_the_language_model(tiny, tmp_path, cli):
    rows = [[number, " ".join(reversed(line.split()))] for number, line in enumerate(LINES)]
    assert (
        cli(
            "finetune",
            tiny("language-model"),
            save(tmp_path / "rows.csv", ["id", "text"], rows),
            "--out",
            tmp_path / "out",
        ).status
        == 0
    )
    results = resolve(tmp_path / "out").results()
    assert zoo.info(tmp_path / "out").task == "language-model"
    assert results.studies[0].system == "before adapting"
    assert results.metrics[0].value < 0.9 * results.studies[0].value


def test_the_blend_ignores_noise_and_lowers_the_threshold_for_a_rare_label():
    random = np.random.default_rng(0)
    rare = random.random(2000) < 0.08
    signal = (rare * 1.5 + random.normal(size=2000))[:, None] * [-0.5, 0.5]
    blend = fit_blend(random.normal(size=(2000, 2)), signal, np.stack([~rare, rare], axis=1), multi_label=False)
    assert blend.network < 0.1
    assert blend.linear > 1
    assert blend.thresholds[1] < 0.4


def test_macro_f1_agrees_with_scikit_learn():
    truth, chosen = np.eye(4, dtype=bool)[np.random.default_rng(0).integers(3, size=(2, 200))]
    found = classification_metrics(truth, chosen, chosen.astype(float), multi_label=False)["macro_f1"]
    assert found.value == pytest.approx(f1_score(truth.argmax(axis=1), chosen.argmax(axis=1), average="macro"))
    assert found.interval[0] < found.value < found.interval[1]
