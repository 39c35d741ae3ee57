"""Classifiers on a Hub transformer, with a tiny BERT on the loopback Hub."""

import json

import numpy as np
import pytest
import torch
from helpers import TOPICS, edit_manifest, kitchen_rows, save, tiny_bert, without_torch

import zoo
from zoo import ZooError
from zoo.artifacts.weights import load_weights
from zoo.workflows.load import resolve

TEXTS = ["Ibu memasak nasi di dapur.", "Guru membaca buku di sekolah. " * 20, "di", "[SEP] [PAD]"]


@pytest.fixture
def bert(hub, tmp_path):
    """The settings that name it."""
    commit = hub.add("makers/bert", tiny_bert(tmp_path / "bert"))
    return {"repository": "makers/bert", "commit": commit, "makers": "The Makers"}


def train(tmp_path, name="run", **settings):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text('name = "mine"\nfamily = "classifier"\nlanguage = "ms"\n[evaluations.test]\n')
    rows = save(tmp_path / "rows.csv", ["text", "label"], kitchen_rows())
    return zoo.train(recipe, tmp_path / name, set={"data.rows.path": rows} | settings)


@pytest.mark.parametrize("architecture", ["encoder", "hub"])
def test_the_onnx_export_gives_the_same_scores(tmp_path, bert, architecture):
    if architecture == "hub":
        folder = train(tmp_path, architecture="hub", encoder=bert, evaluations={})
    else:
        folder = tune(tmp_path, bert, **{"training.epochs": 1})
    found = without_torch(
        "print(zoo.load_onnx(sys.argv[1]).predict_proba(sys.argv[2:]).tolist())",
        zoo.export(folder, "onnx", tmp_path / "onnx"),
        *TEXTS,
    )
    np.testing.assert_allclose(json.loads(found), zoo.load(folder).predict_proba(TEXTS), atol=1e-4)


def tune(tmp_path, bert, **settings):
    quick = {"training.learning_rate": 0.02, "training.epochs": 5, "studies.baseline": False}
    return train(tmp_path, architecture="encoder", encoder=bert | {"max_tokens": 16}, **quick | settings)


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_it_learns_and_saves_only_what_it_trained(tmp_path, bert, tuning):
    # Tuned in full, it would learn where in a row the place is named, unless some rows are joined to others.
    steady = {"training.learning_rate": 0.007, "training.epochs": 7, "training.joining": 0.5}
    own = {"model.rank": 4} if tuning == "lora" else steady
    folder = tune(tmp_path, bert, **{"model.tuning": tuning, "model.dropout": 0.0} | own)
    assert zoo.info(folder).metrics["test/auc"] > 0.99
    saved = load_weights(folder / "weights.safetensors")
    assert all("lora_" in name or name.startswith("output.") for name in saved) == (tuning == "lora")
    assert torch.load(folder / "training" / "checkpoint.pt")["network"].keys() == saved.keys()
    assert resolve(folder).manifest.external["encoder/model.safetensors"].commit == bert["commit"]
    assert "The Makers" in (folder / "README.md").read_text()
    model = zoo.load(folder)
    np.testing.assert_allclose(model.predict_proba(TEXTS), [model.predict_proba(text) for text in TEXTS], atol=1e-4)
    assert model.predict(TEXTS[1] + TEXTS[0]).label == "food"


def test_a_copy_loads_and_fine_tunes_without_the_hub(hub, tmp_path, bert):
    folder = tune(tmp_path, bert, **{"model.frozen_layers": 1})
    assert not [name for name in load_weights(folder / "weights.safetensors") if ".0." in name]
    expected, copy = zoo.load(folder).predict_proba(TEXTS), zoo.download(folder, tmp_path / "copy")
    hub.empty_cache()
    hub.fail(".*", 503)
    np.testing.assert_array_equal(zoo.load(copy).predict_proba(TEXTS), expected)
    child = zoo.finetune(copy, TOPICS, tmp_path / "child")
    assert len(zoo.load(child).labels) > 2
    edit_manifest(copy, lambda manifest: manifest["settings"]["model"].update(rank=2))
    with pytest.raises(ZooError, match="does not describe"):
        zoo.load(copy)


def test_someone_elses_classifier_is_served_unchanged(tmp_path, bert):
    import transformers

    test = save(tmp_path / "test.csv", ["text", "label"], [[TEXTS[0], "yes"], [TEXTS[2], "no"]])
    held_out = {"data.rows.path": test, "data.rows.split": "test", "evaluations.test.source": "rows"}
    folder = train(tmp_path, architecture="hub", encoder=bert, **held_out)
    assert json.loads((folder / "manifest.json").read_text())["files"].keys() == {"recipe.toml"}
    theirs = transformers.pipeline("text-classification", str(tmp_path / "bert"), top_k=None, device="cpu")
    expected = {each["label"]: each["score"] for each in theirs([TEXTS[0]])[0]}
    assert zoo.load(folder).predict(TEXTS[0]).scores == pytest.approx(expected, abs=1e-5)
    assert zoo.verify(folder, data=tmp_path).passed


def test_a_teacher_its_pieces_and_its_embeddings(tiny, tmp_path, bert, hub):
    teacher = tune(tmp_path, bert)
    files = hub.repositories["makers/bert"]
    pieces = files.commit(files.files | {"vocab.txt": files.files["vocab.txt"].replace(b"[MASK]", b"##nya")})
    unlabelled = tmp_path / "unlabelled.txt"
    unlabelled.write_text("".join(f"{text.replace('di', 'ke')}\n" for text, _ in kitchen_rows()))
    settings = {"architecture": "recurrent", "embeddings.bert": bert | {"commit": pieces}, "tokenizer.pieces": "bert"}
    settings |= {"data.more": {"path": str(unlabelled), "labels": []}, "teacher.parent": str(teacher)}
    settings |= {"heads": {"own": {"labelled": ["rows"]}, "taught": {"taught": ["more", "vocabulary"]}}}
    settings |= {"model": {"embedding_width": 8, "lstm_width": 8, "gru_width": 0}, "studies.baseline": False}
    settings |= {"training": {"batch_size": 32, "epochs": 4, "learning_rate": 0.02}}
    folder = train(tmp_path, "student", **settings)
    assert zoo.info(folder).metrics["test/auc"] > 0.99
    weights = dict(resolve(folder).results().tables[-4].rows)
    assert weights["weight of the head 'taught'"] > 0.2
    assert len(zoo.load(folder).tokenizer.encode(["dapurnya"])[0]) == 2
