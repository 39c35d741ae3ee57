import numpy as np
import pytest
from gensim.models import KeyedVectors
from helpers import ONLINE, RECIPES, needs_hub, python

import zoo
from zoo import ZooError
from zoo.data.words import split_words
from zoo.families.word_vectors.evaluate import ranks
from zoo.families.word_vectors.model import keyed_vectors, nearest
from zoo.workflows.recipes import read_recipe


@pytest.fixture(scope="module")
def malay():
    return zoo.load("malay2vec")


def test_it_is_gensims_fasttext_vectors_and_imports_no_torch():
    code = "import sys, zoo; print(type(zoo.load('malay2vec')).__base__.__module__, 'torch' in sys.modules)"
    assert python(code) == "gensim.models.fasttext False"


def test_the_bundled_vectors(malay):
    assert len(malay) >= 20_000
    assert {"kanak-kanak", "undang-undang"} <= set(malay.index_to_key)
    assert "cikgu" in dict(malay.most_similar("guru"))
    assert malay.get_vecattr("yang", "count") > malay.get_vecattr("sekolah", "count")


def test_the_tiny_recipe_learns(tiny):
    assert zoo.load(tiny("word-vectors")).most_similar("nasi")[0][0] in {
        "ikan",
        "ayam",
        "sayur",
        "kuih",
        "telur",
        "mi",
        "udang",
    }
    assert zoo.info(tiny("word-vectors")).metrics["groups/hit@10"] > 0.9


@pytest.mark.parametrize("file_format", ["word2vec", "word2vec-binary"])
def test_stock_gensim_reads_an_export_back_equal(vectors, tmp_path, cli, file_format):
    out = tmp_path / "exported"
    assert cli("export", vectors, "--format", file_format, "--out", out).status == 0
    again, model = KeyedVectors.load_word2vec_format(out, binary="binary" in file_format), zoo.load(vectors)
    assert again.index_to_key == model.index_to_key
    assert np.array_equal(again.vectors, model.vectors)
    assert "already exists" in cli("export", vectors, "--format", file_format, "--out", out).err
    assert cli("export", vectors, "--format", file_format, "--out", out, "--overwrite").status == 0


def test_a_wrong_export_format_leaves_nothing(vectors, tiny, tmp_path):
    for folder in (vectors, tiny("language-model")):
        with pytest.raises(ZooError, match="glove"):
            zoo.export(folder, "glove", tmp_path / "out" / "file")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("words", [["a", "a"], ["a", "b c"], ["a", ""], ["", "b c"], ["a", "b\n"]])
def test_words_that_would_not_survive_an_export_are_refused(words):
    with pytest.raises(ZooError):
        keyed_vectors(words, np.ones((2, 3), np.float32))


def test_words_are_split_whole():
    assert split_words("Kanak-kanak, COVID-19 dan 2021 - kafe\u0301; नमस्ते") == [
        "kanak-kanak",
        "covid-19",
        "dan",
        "kafé",
        "नमस्ते",
    ]


def test_sentence_vectors(malay):
    plain = keyed_vectors(malay.index_to_key, malay.vectors)
    total = 2 * malay["guru"] + malay["kanak-kanak"]
    text = "Guru, guru xqzzy kanak-kanak."
    np.testing.assert_allclose(zoo.sentence_vectors(plain, text, "sum"), total, atol=1e-6)
    np.testing.assert_allclose(zoo.sentence_vectors(plain, [text, "xqzzy"]), [total / 3, 0 * total], atol=1e-6)
    np.testing.assert_allclose(zoo.sentence_vectors(malay, text), (total + malay["xqzzy"]) / 4, atol=1e-6)


def test_ranks_count_a_missing_word_as_a_miss_and_a_tie_against():
    model = keyed_vectors(list("abcd"), np.array([[1, 0], [1, 1], [1, 0.1], [1, 1]], np.float32))
    synonyms = {"a": {"b"}, "b": {"a"}, "c": {"z"}, "d": {"b"}, "z": {"c"}}
    assert ranks(model, synonyms, "adcz").tolist() == [3, 1, np.inf, np.inf]


@pytest.mark.parametrize("name", ["groups.txt", "groups.csv"])
@pytest.mark.parametrize("content", ["nasi, ikan, ayam\nbuku, zzz", '"Nasi";"ikan";" ayam"\r\n"buku";"zzz";""\r\n'])
def test_synonym_groups_as_people_save_them(vectors, tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode("utf-8-sig"))
    assert zoo.evaluate(vectors, tmp_path / name) == {"hit@10": pytest.approx(3 / 5)}


def test_a_frequent_word_whose_synonyms_are_rare_is_a_miss(tmp_path):
    (tmp_path / "groups.txt").write_text("nasi, ikan\nbuku, zzz\nlori, kereta api\nyyy, xxx")
    evaluation = {"kind": "frequent-synonyms", "data": {"path": str(tmp_path / "groups.txt")}}
    folder = zoo.train("tiny-word-vectors", tmp_path / "run", set={"evaluations.groups": evaluation})
    assert zoo.info(folder).metrics == {"groups/hit@10": pytest.approx(2 / 3)}


def test_parts_are_mixed_chosen_on_validation_and_all_shown(tiny, tmp_path):
    overrides = {
        "parts.embeddings": {"kind": "language_model", "parent": str(tiny("language-model"))},
        "parts.weak": {"kind": "gensim", "subwords": True, "width": 4, "epochs": 1},
        "mixes.both": {"skipgram": 1, "embeddings": 0.5},
        "data.synonyms": {"path": str(RECIPES / "data/tiny-groups.txt"), "split": "validation"},
    }
    folder = zoo.train("tiny-word-vectors", tmp_path, set=overrides)
    card = (folder / "README.md").read_text()
    rows = [line.split(" | ") for line in card.partition("Choice of vectors")[2].splitlines()[4:8]]
    assert [row[0] for row in rows] == ["| skipgram", "| embeddings", "| weak", "| both"]
    assert max(rows, key=lambda row: float(row[2]))[3] == "yes |"
    assert "tiny-language-model@1.0.0" in card
    assert str(tiny("language-model")) not in (folder / "manifest.json").read_text()


def test_raw_vectors_are_the_embedding_matrix(tmp_path):
    parent = zoo.train(
        "tiny-language-model", tmp_path / "words", set={"tokenizer.kind": "words", "training.max_steps": 2}
    )
    overrides = {
        "data.wikipedia": {"path": str(RECIPES / "data/tiny-sentences.txt")},
        "parts.embeddings.parent": str(parent),
    }
    exported, model = (
        zoo.load(zoo.train("malay2vec-reference", tmp_path / "vectors", set=overrides)),
        zoo.load(parent, "cpu"),
    )
    assert np.array_equal(exported["nasi"], model.network.encoder.embedding[model.tokenizer.encode("nasi")[0]].detach())


@needs_hub
def test_vectors_from_a_hub_encoder(tmp_path):
    code = """
import sys, zoo
part = {"kind": "encoder", "repository": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}
part["commit"] = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
folder = zoo.train("tiny-word-vectors", sys.argv[1], set={"parts": {"encoder": part}, "whitening": 0})
model = zoo.load(folder)
print(model.similarity("buku", "novel") > model.similarity("buku", "traktor") + 0.2)
"""
    assert python(code, tmp_path / "run", env=ONLINE | {"ZOO_CACHE": str(tmp_path / "cache")}) == "True"
    assert "MiniLM" in (tmp_path / "run" / "README.md").read_text()


def test_a_long_text_has_the_neighbours_of_its_words(malay):
    words = ["guru", "sekolah", "guru"]
    expected = malay.most_similar(words)
    for repeats in (1, 20_000):
        found = nearest(malay, " ".join(words * repeats), 10)
        assert dict(found) == pytest.approx(dict(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("overrides", "key"),
    [
        ({"data.text.weight": 2.0}, "data.text.weight"),
        ({"data.text.sample": 5}, "data.text.sample"),
        ({"evaluations.groups.data.max_documents": 5}, "evaluations.groups.data.max_documents"),
        ({"data.groups": {"path": "groups.txt", "split": "validation", "unwrap": True}}, "data.groups.unwrap"),
        ({"raw": True, "whitening": 0.1}, "whitening"),
    ],
)
def test_a_key_without_effect_is_refused(overrides, key):
    with pytest.raises(ZooError, match=f"'{key}' has no effect"):
        read_recipe("tiny-word-vectors", overrides)


def test_a_recipe_and_a_card_need_no_gensim():
    code = """
import sys
sys.modules["gensim"] = None
from zoo.artifacts import cards
from zoo.workflows.load import config_of, resolve
from zoo.workflows.recipes import read_recipe
artifact = resolve("malay2vec")
print(read_recipe("malay2vec").width, config_of(artifact).width, "malay2vec" in cards.render(artifact))
"""
    assert python(code).split() == ["256", "256", "True"]
