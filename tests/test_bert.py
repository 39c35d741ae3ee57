"""Our BERT against transformers' own, and predicting in bfloat16."""

import json
import pickle

import numpy as np
import pytest
import torch
from helpers import SENTENCES, TOPICS, python, tiny_bert
from safetensors.torch import load_file, save_file

import zoo
from zoo import ZooError
from zoo.families.classifier.encoder.config import EncoderTuning
from zoo.families.classifier.encoder.network import PooledEncoder
from zoo.families.classifier.encoder.tokenizer import EncoderTokenizer
from zoo.families.classifier.probe.network import ProbeNetwork
from zoo.hub import download, encoders
from zoo.hub.bert import SMALL_BATCHES_UNPACKED, Bert
from zoo.nn.devices import has_fast_bfloat16
from zoo.nn.layers import padding_mask
from zoo.workflows.load import resolve

SIZES = {"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
LENGTHS = torch.tensor([9, 5, 5, 2, 7])
IDS, MASK = torch.arange(45).view(5, 9) % 37 + 3, padding_mask(LENGTHS, 9)
TEXTS = [*SENTENCES.read_text().splitlines()[:40], "Guru membaca buku di sekolah. " * 200, "di", ""]


def saved(folder, kind, **settings):
    """The files of a small transformer, in which no weight is left at 0 or 1."""
    import transformers

    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **SIZES | settings))
    for parameter in network.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    network.save_pretrained(folder)
    return {encoders.CONFIG: folder / "config.json", encoders.BASE: folder / "model.safetensors"}


@pytest.mark.parametrize(
    ("kind", "settings", "is_ours"),
    [
        ("bert", {}, True),
        ("bert", {"layer_norm_eps": 0.1}, True),
        ("roberta", {}, True),
        ("xlm-roberta", {}, True),
        ("bert", {"hidden_act": "relu"}, False),
        ("mpnet", {}, False),
    ],
)
@pytest.mark.parametrize("padded", [False, True])
def test_the_states_are_those_of_transformers(tmp_path, monkeypatch, kind, settings, is_ours, padded):
    files = saved(tmp_path, kind, **settings)
    expected = encoders.run_transformer(encoders.build(files, "MODEL_MAPPING"), IDS, MASK, [0, 1])
    loaded = encoders.load(files)
    assert isinstance(loaded, Bert) == is_ours
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: padded and is_ours)
    with torch.no_grad():
        for found, wanted in zip(encoders.run_transformer(loaded, IDS, MASK, [0, 1]), expected, strict=True):
            torch.testing.assert_close(found[MASK], wanted[MASK])


@torch.no_grad()
def test_the_states_stay_the_same_once_the_weights_are_packed(tmp_path):
    bert = encoders.load(saved(tmp_path, "bert", hidden_size=128, intermediate_size=256))
    first, *_, last = (encoders.run_transformer(bert, IDS, MASK) for _ in range(SMALL_BATCHES_UNPACKED + 1))
    torch.testing.assert_close(last, first, atol=1e-4, rtol=1e-5)
    torch.testing.assert_close(encoders.run_transformer(pickle.loads(pickle.dumps(bert)), IDS, MASK), last)


def test_a_missing_weight_is_named(tmp_path):
    files = saved(tmp_path, "bert")
    weights = load_file(files[encoders.BASE])
    del weights["encoder.layer.1.output.dense.bias"]
    save_file(weights, tmp_path / "other.safetensors")
    with pytest.raises(ZooError, match=r"no weights for encoder\.layer\.1\.output\.dense\.bias"):
        encoders.load(files | {encoders.BASE: tmp_path / "other.safetensors"})


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "mpnet"])
@pytest.mark.parametrize("settings", [{"rank": 2}, {"frozen_layers": 1}, {"tuning": "full"}, {"tuning": "frozen"}])
@torch.no_grad()
def test_restored_weights_predict_as_they_did_in_training(tmp_path, kind, settings):
    files, tuning = saved(tmp_path, kind), EncoderTuning(**settings)
    trained = PooledEncoder(encoders.build(files, "MODEL_MAPPING"), None, tuning, 3)
    trained.tune()
    arrays = {name: each.add_(0.1 * torch.randn_like(each)).numpy() for name, each in trained.trained().items()}
    restored = PooledEncoder(encoders.load(files), None, tuning, 3)
    restored.restore(arrays)
    torch.testing.assert_close(restored.eval().padded_logits(IDS, LENGTHS), trained.eval().padded_logits(IDS, LENGTHS))


def test_a_probe_trains_on_the_logits_that_it_predicts_with(tiny):
    files = resolve(tiny("encoder")).paths
    network = ProbeNetwork(files, EncoderTokenizer(files, 16), 3, 2, None, to_tune=True)
    batch = [[5, 6, 7, 8], [9], [10, 11]], torch.zeros(3, 0)
    torch.testing.assert_close(network.train()(*batch), network.eval()(*batch))


def test_a_damaged_encoder_is_noticed_while_torch_is_imported(hub, tmp_path, monkeypatch):
    encoder = {"repository": "makers/bert", "commit": hub.add("makers/bert", tiny_bert(tmp_path / "bert"))}
    settings = {"encoder": encoder, "data": {"rows": {"path": str(TOPICS), "split": "test"}}, "evaluations": {}}
    folder = zoo.train("encoder-multilingual", tmp_path / "out", set=settings)
    expected, path = zoo.load(folder).embed("nasi"), resolve(folder).path(encoders.BASE)
    content = path.read_bytes()
    path.write_bytes(content[:-4000] + bytes(4000))
    monkeypatch.setattr(download, "LARGE_FILE", 0)
    np.testing.assert_array_equal(zoo.load(folder).embed("nasi"), expected)
    assert path.read_bytes() == content


def test_predicting_needs_neither_transformers_nor_peft(tiny):
    code = (
        "import sys, zoo; zoo.load(sys.argv[1]).predict('nasi'); assert not {'transformers', 'peft'} & {*sys.modules}"
    )
    python(code, tiny("probe"))


@pytest.mark.parametrize(("name", "method"), [("encoder", "embed"), ("probe", "predict_proba")])
def test_bfloat16_is_close_and_the_same_in_any_batch(tiny, name, method):
    exact = getattr(zoo.load(tiny(name), "cpu"), method)(TEXTS)
    rounded = getattr(pickle.loads(pickle.dumps(zoo.load(tiny(name), "cpu", precision="bfloat16"))), method)
    np.testing.assert_allclose(rounded(TEXTS), exact, atol=0.02)
    np.testing.assert_allclose(rounded(TEXTS), list(map(rounded, TEXTS)), atol=1e-5)
    assert np.array_equal(rounded(TEXTS), exact) != has_fast_bfloat16(torch.device("cpu"))


def test_a_cpu_without_bfloat16_keeps_to_float32(tiny, monkeypatch):
    monkeypatch.setattr(encoders, "has_fast_bfloat16", lambda device: False)
    found = zoo.load(tiny("encoder"), "cpu", precision="bfloat16").embed(TEXTS)
    np.testing.assert_array_equal(found, zoo.load(tiny("encoder"), "cpu").embed(TEXTS))


def test_zoo_run_takes_the_precision(tiny, cli):
    found = json.loads(cli("run", tiny("encoder"), TEXTS[0], "--precision", "bfloat16", "--json").out)["embedding"]
    np.testing.assert_allclose(found, zoo.load(tiny("encoder"), precision="bfloat16").embed(TEXTS[0]), atol=1e-6)
    assert "must be float32 or bfloat16, not 'int8'" in cli("run", tiny("encoder"), "di", "--precision", "int8").err
    assert "has no option 'precision'" in cli("run", "toxicity-en", "di", "--precision", "bfloat16").err
