"""The resolver's pretrained encoders, on small random ones."""

import json
import pickle

import pytest
import torch
from helpers import tiny_bert
from safetensors.torch import save

import zoo
from zoo import ZooError
from zoo.families.coref.embedder import DebertaEmbedder, TransformersEmbedder, load_embedder

transformers = pytest.importorskip("transformers")
CPU = torch.device("cpu")
# The second is long enough for relative positions to share their embeddings.
PASSAGES = [["Mira", "met", "Omar", "."], ["She", "gave", "him", "a", "kite"] * 32, ["."]]


@pytest.fixture(scope="module")
def deberta(tmp_path_factory):
    """The contents of a DeBERTaV3's files, with a BERT's tokenizer."""
    files = tiny_bert(tmp_path_factory.mktemp("bert"))
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 3}
    positions = {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
    config = transformers.DebertaV2Config(
        **sizes,
        **positions,
        vocab_size=json.loads(files["config.json"])["vocab_size"],
        position_biased_input=False,
        share_att_key=True,
        norm_rel_ebd="layer_norm",
    )
    torch.manual_seed(0)
    weights = {
        name: each + 0.3 * torch.randn_like(each)
        for name, each in transformers.DebertaV2Model(config).state_dict().items()
    }
    return files | {"config.json": config.to_json_string(use_diff=False).encode(), "model.safetensors": save(weights)}


def written(files, folder):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return {f"encoder/{name}": folder / name for name in files}


def test_deberta_gives_the_states_that_transformers_does(deberta, tmp_path):
    files, layers = written(deberta, tmp_path), [0, 3, 1]
    own, theirs = load_embedder(files, layers, CPU), TransformersEmbedder(files, layers, CPU)
    wanted = theirs.encode(PASSAGES)
    torch.testing.assert_close(pickle.loads(pickle.dumps(theirs)).encode(PASSAGES), wanted)
    assert isinstance(own, DebertaEmbedder)
    torch.testing.assert_close(pickle.loads(pickle.dumps(own)).encode(PASSAGES), wanted, atol=1e-4, rtol=0)
    torch.testing.assert_close(own.encode(PASSAGES[:1]), wanted[:4], atol=1e-4, rtol=0)


def test_a_resolver_with_every_part_learns(deberta, hub, tmp_path):
    encoder = {"repository": "makers/deberta", "commit": hub.add("makers/deberta", deberta), "layers": [1]}
    overrides = {"encoder": encoder, "model.rescorer_width": 16, "model.mention_lstm_width": 8}
    folder = zoo.train("tiny-coref", tmp_path / "run", set=overrides)
    assert zoo.info(folder).metrics["test/raw_conll_f1"] > 0.85


def test_a_missing_layer_or_weight_is_refused(deberta, tmp_path):
    with pytest.raises(ZooError, match="no layer 4"):
        load_embedder(written(deberta, tmp_path), [4], CPU)
    with pytest.raises(ZooError, match="Cannot build"):
        load_embedder(written(deberta | {"model.safetensors": save({})}, tmp_path), [1], CPU)
