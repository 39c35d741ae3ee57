"""Word vectors for text as people type it: capitals, unseen words, informal spellings, links and handles."""

import pickle

import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import FastTextKeyedVectors
from helpers import RECIPES

import zoo
from zoo import ZooError
from zoo.artifacts.weights import load_weights, save_weights
from zoo.data.fetch import fetch
from zoo.families.word_vectors.data import read_spellings, word_reader
from zoo.families.word_vectors.evaluate import spelling_ranks
from zoo.families.word_vectors.model import keyed_vectors, unit_rows
from zoo.source import Source
from zoo.workflows.recipes import read_recipe

FOOD = {"nasi", "ikan", "ayam", "sayur", "kuih", "telur", "mi", "udang"}


@pytest.fixture(scope="module")
def malay():
    return zoo.load("malay2vec")


def test_the_bundled_vectors_reach_their_targets():
    metrics = zoo.info("malay2vec").metrics
    assert metrics["synonyms/hit@10"] >= 0.75
    assert metrics["coverage/coverage"] >= 0.9
    assert sum(path.stat().st_size for path in zoo.download("malay2vec").iterdir() if path.is_file()) <= 10**7


@pytest.mark.xfail(strict=True, reason="2.0.0 reaches 0.495")
def test_half_of_the_informal_spellings_find_their_standard_word():
    assert zoo.info("malay2vec").metrics["spellings/hit@10"] >= 0.5


@pytest.mark.parametrize("word", ["Malaysia", "KANAK-KANAK", "Dimakannya"])
def test_case_makes_no_difference(malay, word):
    lower = word.lower()
    assert word in malay
    np.testing.assert_array_equal(malay[word], malay[lower])
    np.testing.assert_array_equal(zoo.sentence_vectors(malay, word), malay[lower])
    assert malay.similarity(word, lower) == pytest.approx(1, abs=1e-5)
    assert malay.most_similar(word) == malay.most_similar(lower)
    assert lower not in dict(malay.most_similar(word))


@pytest.mark.parametrize(
    ("typed", "standard"),
    [
        ("sbb", "sebab"),
        ("mcm", "macam"),
        ("kanak2", "kanak-kanak"),
        ("pmndu", "pemandu"),
        ("jendele", "jendela"),
        ("seronokkkkkk", "seronok"),
        ("pokok2", "pokok-pokok"),
        ("minumkopi", "kopi"),
        ("dimakannya", "dimakan"),
    ],
)
def test_a_spelling_lies_near_its_standard_word(malay, typed, standard):
    assert standard in dict(malay.most_similar(typed))


@pytest.mark.parametrize("word", ["", "2021", "😀", "ภาษาไทย", "a" * 1000])
def test_what_cannot_be_read_gets_no_vector(malay, word):
    assert word not in malay
    with pytest.raises(KeyError):
        malay[word]
    assert not zoo.sentence_vectors(malay, word).any()


def test_links_and_handles_are_no_words(malay):
    text = "@siti_98: jom makan https://example.com/a1?b=c www.example.org/x siti@example.com example.com.my x.yz/Ab3"
    assert word_reader("ms")(text) == ["jom", "makan"]
    assert word_reader("ms")("Sudah.Esok kanak-kanak dan/atau ibu @ bapa") == (
        ["sudah", "esok", "kanak-kanak", "dan", "atau", "ibu", "bapa"]
    )
    np.testing.assert_array_equal(zoo.sentence_vectors(malay, text), zoo.sentence_vectors(malay, "jom makan"))
    assert not {"http", "https", "www", "com", "co", "t"} & malay.key_to_index.keys()


def test_rarity_weighting(malay):
    def near(model, weighting):
        return unit_rows(zoo.sentence_vectors(model, ["yang dan durian itu"], weighting=weighting))[0] @ model["durian"]

    # An export has no counts, and gensim gives its words descending ones.
    exported = keyed_vectors(malay.index_to_key, malay.vectors, np.arange(len(malay), 0, -1))
    for model in (malay, exported):
        assert near(model, "rarity") > 0.95 > 0.7 > near(model, "equal")
    assert zoo.sentence_vectors(malay, "durian yanggggggggg", weighting="rarity") @ malay["durian"] > 0.9
    with pytest.raises(ZooError, match="'weighting' must be"):
        zoo.sentence_vectors(malay, "durian", weighting="idf")


@pytest.fixture(scope="module")
def respelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("respelled")
    lines = (RECIPES / "data/tiny-sentences.txt").read_text().splitlines()
    (folder / "chat.txt").write_text("\n".join(f"@kawan_1 {line}".replace("sayur", "syr") for line in lines[:250]))
    (folder / "held.txt").write_text("@kawan_1 nasi rahsia rahsia ikan")
    (folder / "leak.txt").write_text("Nasi, rahsia rahsia ikan!\nnasi ikan")
    (folder / "pairs.csv").write_text("informal,standard\nsyr,sayur\nbeli tlr,beli telur\nikan,absent")
    overrides = {
        "data.chat.path": str(folder / "chat.txt"),
        "data.leak.path": str(folder / "leak.txt"),
        "data.held": {"path": str(folder / "held.txt"), "split": "test"},
        "parts": {"counts": {"kind": "ppmi", "width": 16, "window": 1}},
        "respelling": {"informal": ["chat"], "droppable": ["[aeiou]"]},
        "evaluations.held": {"kind": "coverage", "source": "held"},
        "evaluations.pairs": {
            "kind": "spellings",
            "data": {"path": str(folder / "pairs.csv"), "columns": ["informal", "standard"]},
        },
        "storage": "int4",
        "baseline": False,
    }
    return zoo.train("tiny-word-vectors", folder / "run", set=overrides)


def test_a_recipe_with_respelling(respelled):
    model, metrics = zoo.load(respelled), zoo.info(respelled).metrics
    assert not {"kawan", "rahsia"} & model.key_to_index.keys()
    # The foods of this text are interchangeable, so any of them may come first.
    assert {model.most_similar(word)[0][0] for word in ("syr", "tlr")} <= FOOD
    assert metrics["groups/hit@10"] > 0.9
    assert (metrics["held/coverage"], metrics["pairs/hit@10"]) == pytest.approx((1 / 2, 2 / 3))


def test_copies_answer_alike(respelled, tmp_path):
    model = zoo.load(respelled)
    model.save(str(tmp_path / "saved"))
    words = ["Nasi", "tlr", "sayuran"]
    for copy in (pickle.loads(pickle.dumps(model)), KeyedVectors.load(str(tmp_path / "saved"))):
        np.testing.assert_array_equal(copy[words], model[words])
    exported = KeyedVectors.load_word2vec_format(zoo.export(respelled, "word2vec", tmp_path / "vectors.txt"))
    np.testing.assert_array_equal(exported.vectors, model.vectors)


def test_a_fasttext_part_keeps_its_subwords(tmp_path):
    model = zoo.load(zoo.train("tiny-word-vectors", tmp_path, set={"parts.skipgram.subwords": True, "baseline": False}))
    assert "sayuran" not in model.key_to_index
    assert model.most_similar("sayuran")[0][0] in FOOD
    np.testing.assert_array_equal(model["sayuran"], FastTextKeyedVectors.get_vector(model, "sayuran"))


def test_spellings_come_from_aligned_lines(tmp_path):
    (tmp_path / "pairs.txt").write_text("Sy nk balik\nSaya nak balik\n\ntakde org di sini\ntidak ada orang di sini\n")
    assert read_spellings(fetch(Source(path=str(tmp_path / "pairs.txt"))), "ms") == [("nk", "nak"), ("sy", "saya")]
    (tmp_path / "odd.txt").write_text("Sy nk balik\n")
    with pytest.raises(ZooError, match="alternate"):
        read_spellings(fetch(Source(path=str(tmp_path / "odd.txt"))), "ms")


def test_spelling_ranks_leave_out_the_spelling_and_count_a_missing_word_as_a_miss():
    model = keyed_vectors(list("abc"), np.array([[1, 0], [5, 5], [1, 0.1]], np.float32))
    assert spelling_ranks(model, ["ac", "ab", "az", "za"]).tolist() == [1, 2, np.inf, np.inf]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"respelling.informal": ["absent"]}, "not a source of training text"),
        ({"respelling.informal": ["text"]}, "all informal"),
        ({"respelling.rules": [{"pattern": "e$", "by": r"\1", "probability": 0.1}]}, "does not fit the pattern"),
        ({"subwords": False, "buckets": 9}, "'buckets' has no effect"),
    ],
)
def test_a_faulty_recipe_is_refused(overrides, message):
    with pytest.raises(ZooError, match=message):
        read_recipe("tiny-word-vectors", overrides)


@pytest.mark.parametrize("width", [64, 63])
def test_four_bits_keep_directions_and_zeros(tmp_path, width):
    matrix = np.random.default_rng(0).normal(size=(50, width)).astype(np.float32)
    matrix[0] = 0
    save_weights(tmp_path / "file", {"matrix": matrix}, "int4")
    loaded = load_weights(tmp_path / "file")["matrix"]
    assert not loaded[0].any()
    assert np.linalg.norm(loaded - matrix) < 0.12 * np.linalg.norm(matrix)
