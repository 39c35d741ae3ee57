import json
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from helpers import ROOT, SENTENCES, edit_json, flip_byte, python, without_torch
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from zoo import ZooError
from zoo.export.requirements import EARLIER_PACKAGES, PACKAGES

TEXTS = [*SENTENCES.read_text().splitlines()[:9], "", "y0u 1d10t! Thanks. 马来语", "Guru membaca buku. " * 150]


@pytest.fixture(scope="module", params=["language-model", "classifier", "recurrent", "awd-lstm-ms", "toxicity-en"])
def pair(request, tiny, tmp_path_factory):
    """A model, and the folder of its export."""
    reference = request.param if request.param in [each.name for each in zoo.list_models()] else tiny(request.param)
    return zoo.load(reference, "cpu"), zoo.export(reference, "onnx", tmp_path_factory.mktemp("onnx"))


def method_of(model):
    return "predict_proba" if hasattr(model, "labels") else "log_prob"


def test_the_scores_are_the_same_without_torch(pair):
    model, folder = pair
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    found = without_torch(
        f"print(zoo.load_onnx(sys.argv[1]).{method_of(model)}(sys.argv[2:]).tolist())", folder, *TEXTS
    )
    np.testing.assert_allclose(json.loads(found), getattr(model, method_of(model))(TEXTS), atol=1e-3, rtol=1e-6)


def test_any_batch_gives_the_models_answers(pair):
    model, exported = pair[0], zoo.load_onnx(pair[1])
    words = st.sampled_from(" ".join(TEXTS[:11]).split()) | st.text(max_size=5)

    @settings(max_examples=15, deadline=None, derandomize=True)
    @given(st.lists(st.lists(words).map(" ".join), max_size=5))
    def check(texts):
        for name in ["predict_proba"] if hasattr(model, "labels") else ["log_prob", "embed"]:
            np.testing.assert_allclose(getattr(exported, name)(texts), getattr(model, name)(texts), atol=1e-3)

    check()
    if hasattr(model, "labels"):
        assert exported.thresholds == model.thresholds
        assert [each.labels for each in exported.predict(TEXTS)] == [each.labels for each in model.predict(TEXTS)]
    else:
        assert exported.generate("Ibu", 12, seed=0) == model.generate("Ibu", 12, seed=0)
        assert [word for word, _ in exported.next_words("Ibu", 2)] == [word for word, _ in model.next_words("Ibu", 2)]


def test_an_export_pickles_and_then_needs_no_folder(pair, tmp_path):
    exported = zoo.load_onnx(shutil.copytree(pair[1], tmp_path / "copy"))
    unused = pickle.dumps(exported)
    expected = getattr(exported, method_of(exported))(TEXTS)
    used = pickle.dumps(exported)
    flip_byte(tmp_path / "copy" / "model.onnx")
    with pytest.raises(ZooError, match="has changed since"):
        pickle.dumps(exported)
    shutil.rmtree(tmp_path / "copy")
    for copy in (pickle.loads(unused), pickle.loads(pickle.dumps(pickle.loads(used)))):
        np.testing.assert_array_equal(getattr(copy, method_of(copy))(TEXTS), expected)


def test_the_documented_examples_run_without_torch(tmp_path):
    page = (ROOT / "docs/onnx.md").read_text()
    for command in re.findall(r"^zoo (export .*)", page, re.MULTILINE):
        subprocess.run([sys.executable, "-m", "zoo", *command.split()], cwd=tmp_path, check=True)
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 2
    assert all(without_torch(code, cwd=tmp_path) for code in examples)
    with pytest.raises(AssertionError, match="No module named 'torch'"):
        without_torch("import torch")


def test_only_an_export_is_replaced_and_only_when_asked(tiny, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ZooError, match="not empty"):
        zoo.export(tiny("recurrent"), "onnx", tmp_path, overwrite=True)
    folder = zoo.export(tiny("recurrent"), "onnx", tmp_path / "out")
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(ZooError, match="--overwrite"):
        zoo.export(tiny("language-model"), "onnx", folder)
    assert zoo.load_onnx(zoo.export(tiny("language-model"), "onnx", folder, overwrite=True)).log_prob("Ibu") < 0
    assert (folder / "notes.txt").read_text() == "mine"


def test_what_cannot_be_exported_or_loaded_is_refused(tiny, tmp_path):
    with pytest.raises(ZooError, match=r"is for these tasks: language-model, .*classifier"):
        zoo.export(tiny("reorder"), "onnx", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(ZooError, match="zoo export --format onnx"):
        zoo.load_onnx(tiny("recurrent"))
    flip_byte(zoo.export(tiny("recurrent"), "onnx", tmp_path / "out") / "model.onnx")
    with pytest.raises(ZooError, match=r"model\.onnx is missing or damaged"):
        zoo.load_onnx(tmp_path / "out")


def listing(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_requirements_have_versions_and_may_be_added_to(tiny, tmp_path):
    requirements = zoo.export(tiny("recurrent"), "onnx", tmp_path) / "requirements.txt"
    lines = requirements.read_text().splitlines()
    assert all(">=" in line for line in lines)
    assert {re.split("[<>]", line)[0] for line in lines} >= set(PACKAGES)
    requirements.write_text("\n".join([*lines, "flask"]))
    assert zoo.load_onnx(tmp_path).labels
    before = listing(tmp_path)
    with pytest.raises(ZooError, match=r"requirements\.txt is yours"):
        zoo.export(tiny("language-model"), "onnx", tmp_path, overwrite=True)
    assert listing(tmp_path) == before


def test_a_folder_with_someone_elses_graph_is_not_an_export(tiny, tmp_path):
    for name in ("model.onnx", "requirements.txt", "settings.json"):
        (tmp_path / name).write_text("{}")
    before = listing(tmp_path)
    with pytest.raises(ZooError, match="holds no export"):
        zoo.export(tiny("recurrent"), "onnx", tmp_path, overwrite=True)
    assert listing(tmp_path) == before


@pytest.mark.parametrize("release", ["0.4.0", "this"])
def test_nothing_is_left_of_the_older_export(tiny, tmp_path, release):
    folder = zoo.export(tiny("classifier"), "onnx", tmp_path / "out")
    if release == "0.4.0":
        edit_json(folder / "settings.json", lambda manifest: manifest["files"].pop("requirements.txt"))
        (folder / "requirements.txt").write_text("\n".join(sorted(EARLIER_PACKAGES)) + "\n")
    zoo.export(tiny("recurrent"), "onnx", folder, overwrite=True)
    assert listing(folder) == listing(zoo.export(tiny("recurrent"), "onnx", tmp_path / "new"))


KILLED = """
import os, pathlib, sys, zoo
replace = pathlib.Path.replace
def dying(self, target):
    if target == pathlib.Path(sys.argv[2], sys.argv[3]):
        os._exit(0)
    return replace(self, target)
pathlib.Path.replace = dying
zoo.export(sys.argv[1], "onnx", sys.argv[2], overwrite=True)
sys.exit("not killed")
"""


@pytest.mark.parametrize(
    ("moment", "older"), [("model.onnx", False), ("settings.json", False), ("tokenizer.json", True)]
)
def test_a_killed_export_does_not_block_the_next(tiny, tmp_path, moment, older):
    if older:
        zoo.export(tiny("classifier"), "onnx", tmp_path / "out")
    python(KILLED, tiny("recurrent"), tmp_path / "out", moment)
    zoo.export(tiny("recurrent"), "onnx", tmp_path / "out", overwrite=older)
    assert listing(tmp_path / "out") == listing(zoo.export(tiny("recurrent"), "onnx", tmp_path / "new"))


def test_an_export_never_replaces_its_models_files(tiny, vectors, tmp_path):
    model = zoo.download(tiny("recurrent"), tmp_path / "model")
    before = listing(tmp_path)
    with pytest.raises(ZooError, match="own files"):
        zoo.export(vectors, "word2vec", vectors / "manifest.json", overwrite=True)
    with pytest.raises(ZooError, match="holds no export"):
        zoo.export(model, "onnx", model, overwrite=True)
    assert listing(tmp_path) == before
