import itertools
import random

import numpy as np
import pytest
import torch
from helpers import SENTENCES, edit_manifest
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from zoo import ZooError
from zoo.data.fetch import fetch
from zoo.data.tokenizers import END
from zoo.families.reorder.config import Decoding, Shape
from zoo.families.reorder.counts import SavedCounts, TrainingCounts
from zoo.families.reorder.model import Reorderer
from zoo.families.reorder.network import Network, normalized
from zoo.families.reorder.search import expected_overlaps
from zoo.families.reorder.sentences import PLAIN, TEST, TRAIN, TYPED, prepare
from zoo.families.reorder.training import recipe_parameters
from zoo.families.reorder.words import Vocabulary
from zoo.metrics.ordering import bleu, substring_score
from zoo.nn.ngram import NGram
from zoo.nn.saving import count_parameters
from zoo.workflows.recipes import read_recipe

LINES = SENTENCES.read_text().splitlines()


def counts_of(sentences, words, least):
    return TrainingCounts(sentences.ravel(), np.full(len(sentences), sentences.shape[1]), words, least, "cpu")


@pytest.fixture(scope="module")
def english():
    return zoo.load("reorder-en", "cpu")


@pytest.fixture(scope="module", params=[None, [1, 1, 2]], ids=["alone", "with counts"])
def untrained(request):
    """Random weights everywhere, so that every part of the network matters to the result."""
    torch.manual_seed(0)
    vocabulary = Vocabulary(list("abcde"), 32)
    shape = Shape(embedding_width=8, width=12, heads=3, layers=2, hidden_width=16, least_counts=request.param)
    network = Network(vocabulary.sizes, shape)
    if request.param:
        network.counts = counts_of(np.random.default_rng(0).integers(0, 6, (30, 5)), 6, request.param)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return Reorderer(network.eval(), vocabulary, Decoding())


def test_the_score_is_the_exams():
    wanted = "at first henry wanted to be friends with the king of france"
    assert substring_score(wanted, "henry wanted to be friends with king of france at the first") == 0.5423728813559322
    assert (
        substring_score("the king", "the king of france") == substring_score("the king of france", "the king") == 8 / 18
    )
    assert substring_score("x " + "ab " * 100, "ab " * 100 + "y ") == 300 / 302
    assert bleu([wanted], [wanted]).value == pytest.approx(1)


@pytest.mark.parametrize(("text", "orders"), [("a b c d", 24), ("a b a b a", 10), ("c c c", 1), ("Zed zed a.", 6)])
def test_the_cached_search_gives_what_training_computes_and_sums_to_one(untrained, text, orders):
    found = untrained.n_best(text, 100)
    assert len({each.text for each in found}) == len(found) == orders
    assert sum(each.probability for each in found) == pytest.approx(1, abs=1e-5)
    assert sorted(found, key=lambda each: -each.probability) == found
    for order, probability in found:
        words = order.split()
        features = torch.from_numpy(untrained.vocabulary.features(words))[None]
        trained = untrained.network(features, torch.tensor([list(map(words.index, words))]))
        assert trained.exp().item() == pytest.approx(probability, rel=1e-3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["a", "b", "A,", "[UNK]", "马"]) | st.text(min_size=1), max_size=12), st.randoms())
def test_any_shuffle_gives_the_same_permutation(untrained, words, shuffler):
    words = " ".join(words).split()
    found = untrained.n_best(" ".join(words), 3)
    assert untrained.n_best("\t".join(shuffler.sample(words, len(words))), 3) == found
    assert all(sorted(each.text.split()) == sorted(words) for each in found)


def test_the_quick_backward_pass_is_right():
    assert torch.autograd.gradcheck(normalized, torch.randn(2, 3, 5, dtype=torch.float64, requires_grad=True))


def test_a_batch_sees_the_counts_as_if_it_were_held_out():
    sentences = np.random.default_rng(0).integers(0, 5, (60, 6))
    whole, rest = (counts_of(part, 5, [1, 2, 2]) for part in (sentences, sentences[8:]))
    batch, before = torch.from_numpy(sentences[:8]), whole.table.clone()

    def agreement():
        own, other = (each.following(each.contexts(batch), batch) for each in (whole, rest))
        return (own == other).float().mean()

    with whole.without(batch):
        # The two tables confuse a few runs, and not the same ones.
        assert agreement() > 0.95
    assert agreement() < 0.85
    assert whole.table.equal(before)


def test_saved_counts_are_the_counted_ones():
    sentences = np.random.default_rng(0).integers(0, 40, (300, 6))
    counted, batch = counts_of(sentences, 40, [1, 2]), torch.from_numpy(sentences[:50])
    counted.table[1000:3000] = 0
    saved = SavedCounts(counted.arrays(), 40, [1, 2], "cpu")
    assert saved.pairs(batch).equal(counted.pairs(batch))
    assert (len(saved.table), saved.table.count_nonzero()) == (len(counted.table), counted.table.count_nonzero())
    with pytest.raises(ZooError, match="lack the counts"):
        SavedCounts({name: array[:20] for name, array in counted.arrays().items()}, 40, [1, 2], "cpu")


def test_the_expected_score_prefers_what_the_alternatives_agree_on():
    beam = torch.tensor([[[3, 2, 1, 0], [0, 1, 2, 3], [3, 0, 1, 2], [0, 0, 0, 0]]])
    chances = torch.tensor([[0.36, 0.33, 0.31, 0.0]])
    found = expected_overlaps(beam, torch.ones_like(beam), chances.log())[0]
    np.testing.assert_allclose(
        found, [0.36 * 4 + 0.64, 0.36 + 0.33 * 4 + 0.31 * 3, 0.36 + 0.33 * 3 + 0.31 * 4, -1], 1e-5
    )


def test_the_ngram_steps_as_it_scores():
    stream = np.random.default_rng(0).integers(0, 6, 500)
    ngram, text = NGram(np.append(END, stream), 7, 3), [3, 1, 6, 2, 2]
    contexts, stepped = ngram.start()[None], []
    for token in (*text, END):
        chance, contexts = ngram.step(contexts, np.array([token]))
        stepped += chance.tolist()
    np.testing.assert_allclose(stepped, ngram.probabilities(np.array([END, *text])))


def test_the_tiny_recipe_learns(tiny):
    assert zoo.info(tiny("reorder")).metrics["test/score"] > 0.9
    assert zoo.evaluate(tiny("reorder"), SENTENCES)["exact_match"] > 0.9


def test_twenty_million_parameters_are_refused(tmp_path):
    with pytest.raises(ZooError, match="fewer than 20,000,000"):
        zoo.train("tiny-reorder", tmp_path / "run", set={"model.width": 1024, "model.layers": 5})
    assert not (tmp_path / "run").exists()
    counts = zoo.info("reorder-en").parameters - recipe_parameters(read_recipe("reorder-en"))
    assert 19_500_000 < counts + recipe_parameters(read_recipe("reorder-en-large")) < 20_000_000
    with pytest.raises(ZooError, match="from scratch"):
        read_recipe("tiny-reorder", {"parent": "awd-lstm-ms"})


def test_no_test_sentence_is_trained_on_however_it_is_typed(tmp_path):
    (tmp_path / "more.txt").write_text(
        "\n".join([*(line.upper().replace(" ", ", ") for line in LINES), "Ini ayat baru."])
    )
    config = read_recipe("tiny-reorder", {"data.more.path": tmp_path / "more.txt", "data.more.split": "train"})
    data = {name: fetch(source) for name, source in reversed(config.data.items())}

    def texts(sentences, split, form=PLAIN):
        return {sentences.text(index, form) for index in np.flatnonzero(sentences.splits == split)}

    alone, both = prepare(config, {"text": data["text"]}), prepare(config, data)
    assert texts(both, TEST, TYPED) == texts(alone, TEST, TYPED) <= set(LINES)
    assert texts(both, TRAIN) == texts(alone, TRAIN) | {"ini ayat baru"}


def test_your_own_text_in_another_script(tmp_path):
    parts = itertools.product(
        ["राम", "सीता", "मोहन", "गीता", "रवि"], ["आज", "कल", "रोज़", "अभी"], ["घर", "स्कूल", "बाज़ार", "गाँव", "शहर", "खेत"]
    )
    (tmp_path / "text.txt").write_text(" ".join(f"{' '.join(part)} में है।" for part in parts))
    overrides = {"language": "hi", "data.text.path": tmp_path / "text.txt", "split.validation": 0.1}
    overrides |= {"model.width": 32, "model.layers": 1, "training.batch_size": 64, "training.epochs": 6}
    model = zoo.load(zoo.train("reorder-any", tmp_path / "run", set=overrides))
    assert model.reorder("है। घर राम में आज") == "राम आज घर में है।"


@pytest.mark.parametrize(
    ("text", "cause"), [("没有空格的句子。", "parted by spaces"), ("Only one sentence here.", "test split")]
)
def test_text_that_is_too_little_is_refused(tmp_path, text, cause):
    (tmp_path / "text.txt").write_text(text)
    with pytest.raises(ZooError, match=cause):
        zoo.train("tiny-reorder", tmp_path / "run", set={"data.text.path": tmp_path / "text.txt"})


def test_a_manifest_that_does_not_fit_is_refused(tiny, tmp_path):
    folder = zoo.download(tiny("reorder"), tmp_path / "copy")
    edit_manifest(folder, lambda manifest: manifest["settings"]["model"].update(width=2**20))
    with pytest.raises(ZooError, match="does not describe"):
        zoo.load(folder)


def test_an_unknown_word_is_placed_and_comes_back_as_typed(tiny):
    model, (_, *rest) = zoo.load(tiny("reorder")), LINES[0].split()
    assert model.reorder(" ".join([*reversed(rest), "Zyxwald"])) == " ".join(["Zyxwald", *rest])


def test_the_shipped_model_keeps_the_rules(english):
    counted = count_parameters(english.network) + english.network.counts.table.count_nonzero()
    assert counted == zoo.info("reorder-en").parameters < 20_000_000
    assert english.reorder(["king the france of"]) == ["the king of france"]


@pytest.mark.parametrize(
    "sentence",
    [
        "She was born in Zyxtopolis in 1987.",
        "The film was directed by Quorvath.",
        "he plays for the blorfington national football team",
        "The town has 48,213 people.",
        "It is a well-known song.",
    ],
)
def test_real_input_is_restored(english, sentence):
    assert english.reorder(" ".join(sorted(sentence.split()))) == sentence


def test_from_no_words_to_the_limit(tiny):
    model = zoo.load(tiny("reorder"))
    assert model.reorder(["", " \n", " Word! "]) == ["", "", "Word!"]
    assert model.n_best("", 3) == [("", 1.0)]
    words = random.Random(0).choices(model.vocabulary.words, k=64)
    assert sorted(model.reorder(" ".join(words)).split()) == sorted(words)
    with pytest.raises(ZooError, match="more than 64 words"):
        model.reorder(["fine words", "word " * 65])


@pytest.mark.parametrize("value", [0, 101, 2.0, True])
def test_a_bad_beam_is_refused(tiny, value):
    with pytest.raises(ZooError, match="'beam'"):
        zoo.load(tiny("reorder"), beam=value)
    with pytest.raises(ZooError, match="'n'"):
        zoo.load(tiny("reorder")).n_best("a b", value)


def test_run_takes_arguments_a_file_and_standard_input(tiny, cli, tmp_path):
    shuffled, model = [" ".join(sorted(line.split())) for line in LINES[:2]], tiny("reorder")
    (tmp_path / "lines.txt").write_text("\n".join(shuffled))
    assert cli("run", model, *shuffled).out.splitlines() == LINES[:2]
    assert cli("run", model, "--input", tmp_path / "lines.txt").out.splitlines() == LINES[:2]
    assert cli("run", model, stdin=(tmp_path / "lines.txt").read_bytes()).out.splitlines() == LINES[:2]
    assert cli("run", model, shuffled[0], "--top-k", 2).out.splitlines()[0].endswith(f"\t{LINES[0]}")
