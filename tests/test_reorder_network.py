import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo import ZooError
from zoo.batching import END
from zoo.data.ngram import NGram
from zoo.families.reorder.config import Decoding, PointerNetworkSettings
from zoo.families.reorder.features import SavedCounts, TrainingCounts, Vocabulary
from zoo.families.reorder.model import Reorderer
from zoo.families.reorder.network import PointerNetwork, rms_norm
from zoo.families.reorder.ngram_scorer import neighbour_log_probability, sinkhorn_match
from zoo.families.reorder.search import Bags, beam_search, expected_overlaps
from zoo.families.reorder.train import anchor, cooccurrence_vectors, release

PLAIN = {"gated": False, "first_values": False, "guided": False, "matching": False}
SHAPES = {
    "alone": PLAIN | {"least_counts": []},
    "with counts": PLAIN | {"least_counts": [1, 1, 2]},
    "with everything": {
        "least_counts": [1, 1, 2],
        "gated": True,
        "first_values": True,
        "guided": True,
        "matching": True,
    },
}


def counts_of(sentences, words, least):
    return TrainingCounts(sentences.ravel(), np.full(len(sentences), sentences.shape[1]), words, least, "cpu")


@pytest.fixture(scope="module", params=SHAPES)
def untrained(request):
    """Random weights everywhere, so that every part of the network matters to the result."""
    torch.manual_seed(0)
    vocabulary = Vocabulary(list("abcde"), 32)
    shape = PointerNetworkSettings(
        embedding_width=8, width=12, heads=3, layers=2, hidden_width=16, **SHAPES[request.param]
    )
    network = PointerNetwork(vocabulary.sizes, shape)
    if shape.least_counts:
        network.counts = counts_of(np.random.default_rng(0).integers(0, 6, (30, 5)), 6, shape.least_counts)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return Reorderer(network.eval(), vocabulary, Decoding())


TWINS = [("zedxing zedying zedzing a", 24), ("zedxing zedying " * 2 + "a", 30), ("zedxing zedying zedying a", 12)]


@pytest.mark.parametrize(
    ("text", "orders"), [("a b c d", 24), ("a b a b a", 10), ("c c c", 1), ("Zed zed a.", 6), *TWINS]
)
def test_the_cached_search_gives_what_training_computes_and_sums_to_one(untrained, text, orders):
    found = untrained.n_best(text, 100)
    assert len({each.text for each in found}) == len(found) == orders
    assert sum(each.probability for each in found) == pytest.approx(1, abs=1e-5)
    assert sorted(found, key=lambda each: -each.probability) == found
    for order, probability in found:
        words = order.split()
        features = torch.from_numpy(untrained.vocabulary.features(words))[None]
        trained = untrained.network(features, torch.tensor([list(map(words.index, words))]))
        assert trained.log_probability.exp().item() == pytest.approx(probability, rel=1e-3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["a", "b", "A,", "[UNK]", "马"]) | st.text(min_size=1), max_size=12), st.randoms())
def test_any_shuffle_gives_the_same_permutation(untrained, words, shuffler):
    words = " ".join(words).split()
    found = untrained.n_best(" ".join(words), 3)
    assert untrained.n_best("\t".join(shuffler.sample(words, len(words))), 3) == found
    assert all(sorted(each.text.split()) == sorted(words) for each in found)


MIXED = ["a b c d e a. Zed b", "", "b a", "e d c c c c", "c", "a b c d e", "e e e"]


@pytest.mark.parametrize("margin", [None, 1.0])
def test_sentences_of_other_lengths_change_no_answer(untrained, margin):
    model = Reorderer(untrained.network, untrained.vocabulary, Decoding(margin=margin))
    assert model.reorder(MIXED) == list(map(model.reorder, MIXED))
    for text, found in zip(MIXED, model.n_best(MIXED, 3), strict=True):
        assert dict(found) == pytest.approx(dict(model.n_best(text, 3)), abs=1e-5)


def test_the_narrowest_margin_is_greedy_and_still_finds_as_many_orders_as_are_asked_for(untrained):
    pruned, greedy = (
        Reorderer(untrained.network, untrained.vocabulary, Decoding(choice="likeliest", **settings))
        for settings in ({"margin": 1e-6}, {"beam": 1})
    )
    assert pruned.reorder(MIXED) == greedy.reorder(MIXED)
    assert [len(found) for found in pruned.n_best(MIXED, 4)] == [4, 1, 2, 4, 1, 4, 1]


def test_pruned_hypotheses_are_not_scored():
    def scorer(rows):
        scored.append(rows.orders.tolist())
        return torch.tensor([0.6, 0.3, 0.09, 0.01]).log().masked_fill(~rows.allowed, -torch.inf).log_softmax(dim=1)

    scored, positions = [], torch.arange(4)[None]
    bags = Bags(None, positions, positions >= 0, positions)
    beam_search(scorer, bags, 8, 1.0, 1)
    assert scored[1:3] == [[[0], [1]], [[0, 1], [1, 0]]]


def test_the_quick_backward_pass_is_right():
    assert torch.autograd.gradcheck(rms_norm, torch.randn(2, 3, 5, dtype=torch.float64, requires_grad=True))


def test_a_batch_sees_the_counts_as_if_it_were_held_out():
    sentences = np.random.default_rng(0).integers(0, 5, (60, 6))
    whole, rest = (counts_of(part, 5, [1, 2, 2]) for part in (sentences, sentences[8:]))
    batch, before = torch.from_numpy(sentences[:8]), whole.table.clone()

    def agreement():
        own, other = (each.following(each.contexts(batch), batch) for each in (whole, rest))
        return (own == other).float().mean()

    with whole.leave_out(batch):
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
    # So many are looked up in the filled table, where the few above were searched for.
    many = batch.repeat(60, 1)
    assert saved.pairs(many).equal(counted.pairs(many))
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


def test_matching_leaves_a_word_to_the_one_that_needs_it():
    """Words 0 and 1 both follow the last one placed. Only 1 can come before 0, and only 2 can end the sentence."""
    chances = torch.tensor([[0.0, 0.01, 1.0], [1.0, 0.0, 1.0], [0.01, 0.01, 0.0]])
    last, closing = torch.tensor([[2.0, 1.0, 0.01], [0.01, 0.01, 1.0]]).log()
    odds, ending = sinkhorn_match(*(each.view(1, 1, -1, 3) for each in (chances, last, closing, torch.ones(3))))
    assert (last.argmax(), odds.argmax(), ending.argmax()) == (0, 1, 2)
    assert odds.sigmoid().sum().item() == pytest.approx(1, abs=0.1)


def test_matching_ignores_the_words_that_are_placed():
    torch.manual_seed(0)
    chances, (last, closing) = torch.rand(1, 1, 5, 5), torch.randn(2, 1, 1, 1, 5)
    among_all = sinkhorn_match(chances, last, closing, torch.tensor([[[[1.0, 1, 1, 0, 0]]]]))
    alone = sinkhorn_match(chances[..., :3, :3], last[..., :3], closing[..., :3], torch.ones(1, 1, 1, 3))
    torch.testing.assert_close([each[..., :3] for each in among_all], list(alone))


def test_the_neighbour_loss_asks_for_the_next_word_and_the_one_before():
    chain = 30 * torch.ones(3).diag(1)
    found = neighbour_log_probability(torch.stack([torch.zeros(4, 4), chain, chain.T]))
    assert found[:2].tolist() == pytest.approx([6 * np.log(1 / 3), 0], abs=1e-5)
    assert found[2] < -100


def test_words_that_keep_the_same_company_start_close_together():
    sentences = np.random.default_rng(0).integers(0, 4, (400, 3)) + np.array([1, 5, 9])
    vectors = cooccurrence_vectors(sentences.ravel(), np.full(400, 3), 13, 4)[1:]
    kinds = torch.arange(12) // 4
    likeness, alike = vectors @ vectors.T / 4, kinds[:, None] == kinds
    assert likeness[alike].min() > likeness[~alike].max() + 0.5
    assert likeness.diagonal().tolist() == pytest.approx([1] * 12, abs=1e-5)


@pytest.mark.parametrize("words", [1, 2, 3])
def test_a_vocabulary_smaller_than_the_embedding_has_vectors(words):
    vectors = cooccurrence_vectors(np.arange(12) % words, np.full(4, 3), words, 8)
    assert vectors.shape == (words, 8)
    assert vectors.isfinite().all()


def test_weight_decay_draws_an_anchored_word_back_to_its_vector():
    features, vectors = torch.nn.ParameterList([torch.randn(3, 2)]), torch.randn(3, 2)
    anchor(features, vectors)
    optimizer = torch.optim.SGD(features.parameters(), lr=0.5, weight_decay=1)
    for pull in (1, 0):
        optimizer.zero_grad()
        (pull * features[0].sum()).backward()
        optimizer.step()
    release(features)
    torch.testing.assert_close(features.state_dict(), {"0": vectors - 0.25})
