"""Exports where only their own requirements are installed, and exports in int8."""

import importlib.metadata
import json
import re
import subprocess
import sys
import tomllib

import numpy as np
import onnx
import pytest
from helpers import ROOT, SENTENCES, TOPICS, python, save
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from py3langid.langid import MODEL_FILE, LanguageIdentifier
from scipy import special

import zoo
from zoo import ZooError, numerics
from zoo.artifacts.weights import quantize
from zoo.data.languages import language_probabilities
from zoo.data.wordpiece import word_pieces
from zoo.export import quantization
from zoo.export.requirements import requirements
from zoo.hub.encoder_tokenizer import TextTokenizer, wordpiece

TEXTS = [*SENTENCES.read_text().splitlines()[:9], "", "y0u 1d10t! 马来语", "Guru membaca buku. " * 150]
COMMENTS = ["Thanks, that fixed it!", "Nobody asked you, idiot.", "Muchas gracias por la respuesta, ahora ya funciona."]
ONLY = """
import importlib.machinery, json, sys
absent = set(json.loads(sys.argv.pop(1)))
class Guarded(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in absent else super().find_spec(name, path, target)
sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = Guarded
from zoo.__main__ import main
main()
"""


def brought_by(lines):
    """The distributions that pip would install for these requirements."""
    found, waiting = set(), list(map(Requirement, lines))
    while waiting:
        each = waiting.pop()
        name = canonicalize_name(each.name)
        if name not in found and (each.marker is None or each.marker.evaluate({"extra": ""})):
            found.add(name)
            waiting += map(Requirement, importlib.metadata.requires(name) or [])
    return found


@pytest.fixture(scope="module")
def deployed():
    """Run the command where nothing can be imported but what an export's requirements bring."""
    providers = importlib.metadata.packages_distributions()

    def run(export, *arguments, cwd=None):
        present = brought_by((export / "requirements.txt").read_text().splitlines()) | {"nlp-zoo"}
        absent = [module for module, names in providers.items() if present.isdisjoint(map(canonicalize_name, names))]
        command = [sys.executable, "-c", ONLY, json.dumps(absent), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd)

    return run


@pytest.fixture(scope="module")
def toxicity(tmp_path_factory):
    return zoo.export("toxicity-en", "onnx", tmp_path_factory.mktemp("toxicity"), int8=True)


def test_the_requirements_can_serve_and_bring_no_large_library(toxicity, monkeypatch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lines = [*project["dependencies"], *(f"{line}; extra == '{extra}'" for extra in extras for line in extras[extra])]
    with monkeypatch.context() as patch:
        patch.setattr(importlib.metadata, "requires", lambda name: lines)
        needed = requirements(json.loads((toxicity / "settings.json").read_bytes())["files"])
    assert set(extras["serve"]) <= set(needed)
    assert not brought_by(needed) & {"torch", "scikit-learn", "scipy", "pyarrow", "huggingface-hub", "tokenizers"}


def test_a_deployment_explains_a_file_as_the_model_does(deployed, toxicity, cli, tmp_path):
    save(tmp_path / "in.csv", ["text"], [[comment] for comment in COMMENTS])
    options = "--input", tmp_path / "in.csv", "--explain"
    done = deployed(toxicity, "run", toxicity, *options, "--output", tmp_path / "out.jsonl")
    assert done.returncode == 0, done.stderr
    assert cli("run", "toxicity-en", *options, "--output", tmp_path / "expected.jsonl").status == 0
    found, expected = (
        list(map(json.loads, (tmp_path / name).read_text().splitlines())) for name in ("out.jsonl", "expected.jsonl")
    )
    assert [row["prediction"] for row in found] == ["clean", "toxic", None]
    assert "idiot" in found[1]["words"]
    assert found[1]["category_insult"] == pytest.approx(expected[1]["category_insult"], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "library"),
    [
        (["run", "{export}", "hello", "--output", "out.parquet"], "pyarrow"),
        (["run", "{export}", "hello", "--output", "out.xlsx"], "openpyxl"),
        (["run", ROOT / "tests/saved/format-1/recurrent", "hello"], "torch"),
    ],
)
def test_a_missing_library_is_named_in_one_line(deployed, toxicity, tmp_path, arguments, library):
    done = deployed(toxicity, *(str(each).format(export=toxicity) for each in arguments), cwd=tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(rf"zoo: This needs {library}, .*pip install '{library}.*\n", done.stderr)
    assert not list(tmp_path.iterdir())


def test_an_earlier_exports_requirements_lack_typer_and_the_command_says_so():
    export = ROOT / "tests/saved/format-1-more/recurrent-onnx"
    command = [sys.executable, "-c", ONLY, '["typer"]', "run", export, "hello"]
    assert re.fullmatch(r"zoo: This needs typer, .*\n", subprocess.run(command, capture_output=True, text=True).stderr)


@pytest.mark.parametrize("name", ["classifier", "language-model", "recurrent"])
def test_zoo_run_takes_an_export_of_an_earlier_release(cli, name):
    folder = ROOT / f"tests/saved/format-1-more/{name}-onnx"
    model, options = zoo.load_onnx(folder), ["--seed", "0"] if name == "language-model" else []
    found = json.loads(cli("run", folder, "Ibu memasak", "--json", *options).out)
    expected = model.generate("Ibu memasak", seed=0) if options else model.predict("Ibu memasak").label
    assert expected in (found[0] if isinstance(found, list) else found).values()
    assert zoo.info(folder).metrics == {}


def test_an_export_has_its_models_card(toxicity):
    assert zoo.info(toxicity).metrics == zoo.info("toxicity-en").metrics
    assert (toxicity / "card/README.md").read_bytes() == (zoo.download("toxicity-en") / "README.md").read_bytes()


def test_an_export_is_never_mistaken_for_its_model(cli, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zoo.export(tiny("recurrent"), "onnx", "toxicity-en")
    assert "Write ./toxicity-en for the folder" in cli("run", "toxicity-en", "hello").err
    assert cli("run", "./toxicity-en", "hello").status == 0
    assert "runs on the CPU" in cli("run", "./toxicity-en", "hello", "--device", "cuda").err
    assert "is an ONNX export" in cli("export", "./toxicity-en", "--format", "onnx", "--out", "again").err


def test_onnxruntime_is_told_to_send_no_telemetry(toxicity, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    code = """
import os, sys, zoo
class Watching:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.meta_path.insert(0, Watching())
zoo.load_onnx(sys.argv[1])
"""
    assert python(code, toxicity) == "1"


def scores(model, texts):
    return getattr(model, next(name for name in ("predict_proba", "log_prob", "embed") if hasattr(model, name)))(texts)


def test_weights_that_are_stored_as_int8_export_exactly(toxicity):
    model = zoo.load("toxicity-en", "cpu")
    np.testing.assert_allclose(scores(zoo.load_onnx(toxicity), TEXTS), scores(model, TEXTS), atol=1e-5)
    assert (toxicity / "model.onnx").stat().st_size < 1.1 * zoo.info("toxicity-en").parameters


def weight_bytes(export):
    return sum(len(each.raw_data) for each in onnx.load(export / "model.onnx").graph.initializer)


@pytest.mark.parametrize("name", ["language-model", "classifier", "recurrent"])
def test_an_int8_export_keeps_the_card_and_answers_alike_in_any_batch(tiny, tmp_path, capsys, monkeypatch, name):
    monkeypatch.setattr(quantization, "MIN_WEIGHTS", 0)
    plain, small = (zoo.export(tiny(name), "onnx", tmp_path / str(int8), int8=int8) for int8 in (False, True))
    assert "every metric is within its tolerance" in capsys.readouterr().err
    onnx.checker.check_model(small / "model.onnx", full_check=True)
    assert weight_bytes(small) < 0.6 * weight_bytes(plain)
    assert zoo.verify(small).passed
    model = zoo.load_onnx(small)
    np.testing.assert_allclose(scores(model, TEXTS), scores(zoo.load_onnx(plain), TEXTS), rtol=0.02, atol=0.02)
    np.testing.assert_allclose(scores(model, TEXTS), [scores(model, text) for text in TEXTS], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("harmed", ["the recurrent layers", "every matrix"])
def test_rounding_that_moves_a_metric_is_mended_or_refused(tiny, tmp_path, monkeypatch, harmed):
    def coarse(weights, axis):
        integers, scale = quantize(weights, axis)
        return integers // 64 * 64 if weights.ndim == 3 or harmed == "every matrix" else integers, scale

    monkeypatch.setattr(quantization, "quantize", coarse)
    if harmed == "every matrix":
        with pytest.raises(ZooError, match=r"does not keep its .*perplexity.* Leave out --int8"):
            zoo.export(tiny("language-model"), "onnx", tmp_path / "out", int8=True)
        assert not (tmp_path / "out").exists()
    else:
        folder = zoo.export(tiny("language-model"), "onnx", tmp_path / "out", int8=True)
        tensors = onnx.load(folder / "model.onnx").graph.initializer
        assert [len(each.dims) for each in tensors if each.data_type == onnx.TensorProto.INT8] == [2]
        assert zoo.verify(folder).passed


def test_options_that_would_do_nothing_are_refused(tiny, tmp_path):
    with pytest.raises(ZooError, match="for the format onnx"):
        zoo.export("malay2vec", "word2vec", tmp_path / "out", int8=True)
    with pytest.raises(ZooError, match="Add --int8"):
        zoo.export(tiny("recurrent"), "onnx", tmp_path / "out", data=tmp_path)


def test_an_export_is_measured_as_its_model_is(tiny, tmp_path):
    folder = zoo.export(tiny("language-model"), "onnx", tmp_path / "language-model")
    assert zoo.evaluate(folder, SENTENCES) == pytest.approx(zoo.evaluate(tiny("language-model"), SENTENCES), rel=1e-4)
    model = zoo.load(tiny("language-model"), "cpu")
    stream = np.array([token for text in TEXTS for token in (0, *model.tokenizer.encode(text))])
    for found, expected in zip(zoo.load_onnx(folder).score_stream(stream), model.score_stream(stream), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4)
    folder = zoo.export(tiny("classifier"), "onnx", tmp_path / "classifier")
    first, second = zoo.compare(tiny("classifier"), folder, on=TOPICS).scores.values()
    assert first == pytest.approx(second, abs=1e-3)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.from_regex(r"(##)?[ab#é]{1,3}", fullmatch=True), max_size=12), st.text("ab#é", min_size=1))
def test_word_pieces_are_those_of_the_tokenizers_library(pieces, word):
    ids = {piece: index for index, piece in enumerate(dict.fromkeys(["[UNK]", *pieces]))}
    assert word_pieces(word, ids, 0) == TextTokenizer(json.dumps(wordpiece(ids, "[UNK]"))).encode([word])[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_the_numerics_are_those_of_scipy(kind):
    logits = np.array([[-2000, -20, 0, 0.3], [2000, 20, -1, 1]], kind)
    np.testing.assert_allclose(numerics.expit(logits), special.expit(logits), rtol=1e-6)
    np.testing.assert_allclose(numerics.softmax(logits), special.softmax(logits, axis=1), rtol=1e-6)
    np.testing.assert_allclose(numerics.log_softmax(logits), special.log_softmax(logits, axis=1), rtol=1e-6)
    np.testing.assert_allclose(numerics.logit(odds := np.array([1e-12, 0.4, 1 - 1e-12])), special.logit(odds))


def test_a_reorderer_loads_without_torchs_compiler():
    code = "import sys, zoo; zoo.load(sys.argv[1]); print('torch._dynamo' in sys.modules)"
    assert python(code, ROOT / "tests/saved/format-1/reorder-matching") == "False"


def test_languages_are_identified_as_by_py3langids_own_loader():
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    for text in (*COMMENTS, *TEXTS, "Большое спасибо"):
        assert language_probabilities(text) == dict(identifier.rank(text[:2000]))
