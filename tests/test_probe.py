"""Sentence encoders, and the classifiers that `zoo finetune` makes from them."""

import json
import pickle
import random

import numpy as np
import pytest
import torch
from helpers import SENTENCES, TOPICS, kitchen_rows, needs_hub, read_rows, save, tiny_bert, without_torch
from safetensors.torch import save as save_tensors
from scipy import sparse

import zoo
from zoo import ZooError
from zoo.artifacts.weights import load_weights
from zoo.families.classifier.ngrams import buckets
from zoo.families.classifier.probe import ridge
from zoo.workflows.fit import fit_classifier
from zoo.workflows.load import resolve

TEXTS = ["Ibu memasak nasi di dapur.", "Guru membaca buku di sekolah. " * 20, "di", "[SEP] [PAD]", ""]
DENSE = {"linear.weight": torch.linspace(-1, 1, 128).view(8, 16).sin(), "linear.bias": torch.ones(8)}


def as_json(value):
    return json.dumps(value).encode()


def modules(*kinds):
    listed = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    listed += [
        {"path": f"{at}_{kind}", "type": f"sentence_transformers.models.{kind}"} for at, kind in enumerate(kinds, 1)
    ]
    return as_json(listed)


@pytest.fixture
def files(tmp_path):
    """An encoder that is pooled as LaBSE is."""
    return tiny_bert(tmp_path / "bert") | {
        "README.md": b"---\nlicense: cc-by-nc-4.0\n---\n# An encoder\n",
        "modules.json": modules("Pooling", "Dense", "Normalize"),
        "sentence_bert_config.json": as_json({"max_seq_length": 16}),
        "1_Pooling/config.json": as_json({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}),
        "2_Dense/config.json": as_json({"out_features": 8, "activation_function": "torch.nn.modules.activation.Tanh"}),
        "2_Dense/model.safetensors": save_tensors(DENSE),
    }


@pytest.fixture
def rows(tmp_path):
    return save(tmp_path / "rows.csv", ["text", "label"], kitchen_rows())


def encoder_of(hub, files, out):
    encoder = {"repository": "makers/bert", "commit": hub.add("makers/bert", files)}
    data = {"rows": {"path": str(TOPICS), "split": "test"}}
    return zoo.train("encoder-multilingual", out, set={"encoder": encoder, "data": data, "evaluations": {}})


@pytest.mark.parametrize("pooling", ["dense", "newer keys", "none stated"])
def test_an_encoder_is_pooled_as_its_makers_say(hub, files, tmp_path, pooling):
    import transformers

    ids = transformers.BertTokenizer.from_pretrained(tmp_path / "bert")(TEXTS[0], return_tensors="pt")
    states = transformers.BertModel.from_pretrained(tmp_path / "bert")(**ids).last_hidden_state[0].detach()
    expected = torch.tanh(DENSE["linear.weight"] @ states[0] + DENSE["linear.bias"])
    if pooling == "newer keys":
        files |= {
            "modules.json": modules("Pooling"),
            "1_Pooling/config.json": as_json({"pooling_mode": ["mean", "max"]}),
        }
        expected = torch.cat([states.mean(dim=0), states.amax(dim=0)])
    elif pooling == "none stated":
        del files["modules.json"]
        expected = states.mean(dim=0)
    vectors = zoo.load(encoder_of(hub, files, tmp_path / "encoder")).embed(TEXTS)
    np.testing.assert_allclose(vectors[0], expected / expected.norm(), atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)


def test_an_encoder_reads_a_long_text_whole_and_exports(hub, files, tmp_path):
    folder = encoder_of(hub, files, tmp_path / "encoder")
    model = pickle.loads(pickle.dumps(zoo.load(folder)))
    assert resolve(folder).manifest.learned["max_tokens"] == 16
    assert not np.allclose(model.embed(TEXTS[1] + "nasi"), model.embed(TEXTS[1] + "buku"), atol=1e-6, rtol=0)
    export = zoo.export(folder, "onnx", tmp_path / "onnx")
    found = without_torch("print(zoo.load_onnx(sys.argv[1]).embed(sys.argv[2:]).tolist())", export, *TEXTS)
    np.testing.assert_allclose(json.loads(found), model.embed(TEXTS), atol=1e-4)


def test_an_encoder_runs_and_is_measured_on_a_file(tiny, cli):
    from sklearn.metrics.pairwise import cosine_similarity

    lines = cli("run", tiny("encoder"), "nasi", "", "--json").out.splitlines()
    assert [len(json.loads(line)["embedding"] or ()) for line in lines] == [16, 0]
    texts, labels = map(np.array, zip(*(row.values() for row in read_rows(TOPICS)), strict=True))
    vectors, names, right = zoo.load(tiny("encoder")).embed(texts.tolist()), np.unique(labels), []
    for row, label in enumerate(labels):
        centroids = [vectors[(labels == name) & (np.arange(len(labels)) != row)].mean(axis=0) for name in names]
        right.append(names[cosine_similarity(vectors[[row]], centroids).argmax()] == label)
    assert zoo.evaluate(tiny("encoder"), TOPICS) == {"accuracy": pytest.approx(np.mean(right))}


def test_a_hub_encoder_is_pinned_and_only_what_was_trained_is_saved(hub, files, tmp_path, cli):
    commit, out = hub.add("makers/bert", files), tmp_path / "out"
    done = cli("finetune", "makers/bert", TOPICS, "--out", out)
    assert (done.status, done.out) == (0, f"{out}\n")
    ending = done.err.rpartition("\n\n")[2]
    for part in ("Held-out rows", "macro f1", "this model", "TF-IDF", "logistic regression", "Licence: cc-by-nc-4.0"):
        assert part in ending
    manifest = resolve(out).manifest
    assert (manifest.settings["encoder"]["commit"], manifest.languages) == (commit, ["ms"])
    assert set(load_weights(out / "weights.safetensors")) == {"output.weight", "output.bias"}
    before = zoo.load(out).predict_proba(TEXTS)
    hub.repositories["makers/bert"].commit({"1_Pooling/config.json": as_json({"pooling_mode": "max"})})
    hub.empty_cache()
    np.testing.assert_array_equal(zoo.load(out).predict_proba(TEXTS), before)
    assert zoo.verify(out, data=TOPICS.parent).passed


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"config.json": as_json({"model_type": "gpt2"})}, "not a text encoder.*gpt2"),
        ({"config.json": as_json({"model_type": "bart", "is_encoder_decoder": True})}, "not a text encoder"),
        ({"config.json": as_json({"model_type": "vit"})}, "not a text encoder"),
        ({"config.json": None}, "neither a zoo model nor a text encoder"),
        ({"config.json": as_json({"model_type": "bert", "auto_map": {"AutoModel": "own.Model"}})}, "remote code"),
        ({"modules.json": as_json([{"path": "", "type": "own.Module"}])}, "remote code"),
        ({"model.safetensors": None, "pytorch_model.bin": b"weights"}, "pickle"),
        ({"2_Dense/model.safetensors": None, "2_Dense/pytorch_model.bin": b"weights"}, "pickle"),
        ({"modules.json": modules("LSTM")}, "module LSTM"),
    ],
)
def test_a_repository_that_cannot_be_used_says_why(hub, files, tmp_path, changes, cause):
    hub.add("makers/other", {name: content for name, content in (files | changes).items() if content})
    with pytest.raises(ZooError, match=cause):
        zoo.finetune("makers/other", TOPICS, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert not list(hub.cache.rglob("*.bin"))


def test_a_tuned_classifier_pickles_and_exports(hub, files, rows, tmp_path):
    hub.add("makers/bert", files)
    folder = zoo.finetune("makers/bert", rows, tmp_path / "out", set={"model.tuning": "lora", "training.epochs": 1})
    weights = load_weights(folder / "weights.safetensors")
    assert any(array.any() for name, array in weights.items() if "lora_B" in name)
    assert all("lora" in name and ".layer.1." in name for name in weights if not name.startswith("output."))
    assert zoo.info(folder).metrics["test/accuracy"] >= 0.95
    model = zoo.load(folder)
    scores = model.predict_proba(TEXTS)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(TEXTS), scores)
    export = zoo.export(folder, "onnx", tmp_path / "onnx")
    found = without_torch("print(zoo.load_onnx(sys.argv[1]).predict_proba(sys.argv[2:]).tolist())", export, *TEXTS)
    np.testing.assert_allclose(json.loads(found), scores, atol=1e-4)


def test_several_labels_a_text_from_lists(tiny):
    words, texts = ["dapur", "guru", "nasi"], SENTENCES.read_text().splitlines()
    labels = [[word for word in words if word in text.lower()] for text in texts]
    model = fit_classifier(tiny("encoder"), texts[:180], labels[:180]).model
    found = [sorted(prediction.labels) for prediction in model.predict(texts[180:])]
    assert model.multi_label
    assert np.mean([own == wanted for own, wanted in zip(found, labels[180:], strict=True)]) >= 0.95


def test_77_labels_with_20_rows_each(tiny):
    generator, fillers = random.Random(0), SENTENCES.read_text().split()
    names = ["".join(generator.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(77)]
    labels = names * 21
    texts = [" ".join([*generator.sample(fillers, 4), name]) for name in labels]
    predictions = fit_classifier(tiny("encoder"), texts[77:], labels[77:]).model.predict(texts[:77])
    assert [prediction.label for prediction in predictions] == names
    assert np.mean([prediction.scores[prediction.label] for prediction in predictions]) > 0.8


def test_no_ngram_of_fewer_than_three_rows_is_kept(tiny, tmp_path):
    rows = [*kitchen_rows()[:100], ["Rahsia zqxwv itu", "food"], ["Dia memanggil zqxwv semalam di pasar", "other"]]
    path = save(tmp_path / "rows.csv", ["text", "label"], rows)
    folder = zoo.finetune(tiny("encoder"), path, tmp_path / "out", set={"split.test": 0.0, "evaluations": {}})
    kept = load_weights(folder / "linear.safetensors")["characters.hashes"]
    assert [buckets([ngram])[0] in kept for ngram in ("zqxwv", " di ")] == [False, True]


@pytest.mark.parametrize("parent", ["encoder", "recurrent"])
def test_every_parent_learns_what_ngrams_show_and_finds_a_rare_label(tiny, tmp_path, parent):
    lines = SENTENCES.read_text().splitlines()[:190]
    marks = {"common": "qorblet", "usual": "zivmunx", "rare": "wachyfp"}
    labels = ["rare" if row % 10 == 0 else "common" if row % 2 else "usual" for row in range(len(lines))]
    rows = [[f"{line} {marks[label]}", label] for line, label in zip(lines, labels, strict=True)]
    path = save(tmp_path / "rows.csv", ["text", "label"], rows)
    # One step leaves the network as good as untrained.
    folder = zoo.finetune(tiny(parent), path, tmp_path / "out", set={"training.max_steps": 1})
    assert zoo.info(folder).metrics["test/macro_f1"] == 1
    if parent == "recurrent":
        exported = zoo.load_onnx(zoo.export(folder, "onnx", tmp_path / "onnx"))
        np.testing.assert_allclose(exported.predict_proba(TEXTS), zoo.load(folder).predict_proba(TEXTS), atol=1e-4)


def test_the_run_ends_with_the_labels_that_are_missed_or_untested(tiny, tmp_path, cli):
    rows = kitchen_rows()[:120]
    training = save(tmp_path / "rows.csv", ["text", "label"], [*rows[:100], ["qqq xx", "odd"], ["zz jjj", "lone"]])
    test = save(tmp_path / "test.csv", ["text", "label"], [*rows[100:], ["Ibu makan di dapur itu.", "odd"]])
    ending = cli("finetune", tiny("encoder"), training, "--test", test, "--out", tmp_path / "out").err.rpartition(
        "\n\n"
    )[2]
    assert "Never predicted: 'odd'" in ending
    assert "Not tested, so each F1 counts as 0: 'lone'" in ending


def test_the_card_has_the_language_of_the_rows(tiny, tmp_path):
    things, states = ["train", "soup", "parcel", "teacher"], ["was very late again", "is the best that I have known"]
    rows = [
        [f"The {thing} {state} this {day}.", state[:2]]
        for thing in things
        for state in states
        for day in ("week", "year")
    ]
    path = save(tmp_path / "rows.csv", ["text", "label"], rows)
    assert zoo.info(zoo.finetune(tiny("encoder"), path, tmp_path / "a")).languages == ["en"]
    assert zoo.info(zoo.finetune(tiny("encoder"), path, tmp_path / "b", set={"language": "sco"})).languages == ["sco"]


def test_the_closed_form_is_leave_one_out(monkeypatch):
    generator = np.random.default_rng(0)
    targets = generator.random((12, 2)) < 0.4
    ngrams = sparse.csr_matrix(generator.random((12, 5)).astype(np.float32))
    features = ridge.Features(generator.normal(size=(12, 4)).astype(np.float32), [2, 2], ngrams, np.zeros((2, 2)))
    # Dense features are centred anew for each set of rows, which the closed form leaves out.
    monkeypatch.setattr(ridge, "BLOCK_WEIGHTS", [(0, 0)])
    mix, _, logits = ridge.cross_validate(features, targets, True, seed=0)
    for row, others in enumerate(~np.eye(12, dtype=bool)):
        probe = ridge.fit_probe(features.of(others), targets[others], True, mix)
        np.testing.assert_allclose(probe.logits(features)[row], logits[row], atol=0.01)


@pytest.mark.parametrize(("order", "weight"), [([0, 1, 2], 1), ([1, 2, 0], 0)])
def test_the_names_of_labels_count_only_where_they_help(order, weight):
    generator, targets = np.random.default_rng(0), np.tile(np.eye(3, dtype=bool), (3, 1))
    names = np.linalg.qr(generator.normal(size=(40, 3)))[0].T
    dense = np.pad(0.6 * targets @ names, ((0, 0), (0, 4))) + generator.normal(0, 0.15, (9, 44))
    features = ridge.Features(dense.astype(np.float32), [40, 4], sparse.csr_matrix((9, 0)), names[order])
    assert ridge.cross_validate(features, targets, False, seed=0).mix.names == weight


@needs_hub
def test_the_multilingual_encoder(downloaded):
    downloaded("encoder-multilingual")
    vectors = zoo.load("encoder-multilingual").embed(["The train is late.", "Kereta api itu lewat.", "I like soup."])
    assert vectors.shape == (3, 384)
    assert vectors[0] @ vectors[1] > 0.7 > 0.3 > vectors[0] @ vectors[2]
