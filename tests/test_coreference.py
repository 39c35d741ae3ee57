import dataclasses
import itertools
import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from helpers import MIRROR, RECIPES, needs_data
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from zoo import ZooError
from zoo.artifacts.weights import load_weights
from zoo.data.coreference import read_documents
from zoo.data.fetch import fetch
from zoo.families.coref import CorefFamily
from zoo.families.coref.data import read_schemes
from zoo.families.coref.evaluate import given_mention_metrics
from zoo.families.coref.features import candidates
from zoo.families.coref.model import with_mentions
from zoo.families.coref.network import hinge_loss
from zoo.families.coref.neural import choose_links, choose_spans
from zoo.families.coref.text import HE, SHE, lay_out, passages, tokenize
from zoo.workflows.recipes import read_recipe

STORIES = RECIPES / "data/tiny-stories.conll"
STORY = "Mira met Omar. She gave him a kite."


@pytest.fixture(scope="module")
def toy(tiny):
    return zoo.load(tiny("coref"), "cpu")


@pytest.fixture(scope="module")
def english(downloaded):
    return zoo.load(downloaded("coref-en").manifest.name, "cpu")


def texts(clusters):
    return [[mention.text for mention in cluster] for cluster in clusters]


def places(text, *phrases):
    spans, start = [], 0
    for phrase in phrases:
        start = text.index(phrase, start)
        spans.append((start, start + len(phrase)))
        start += 1
    return spans


def test_tokens_are_the_same_however_the_text_was_spaced():
    wanted = ["Mr.", "Lee", "did", "n't", "pay", "Ana", "'s", "1,200.50", "in", "the", "U.S.", "--", "I", "."]
    assert tokenize("Mr. Lee didn't pay Ana's 1,200.50 in the U.S.--I.").words() == wanted
    assert tokenize(" ".join(wanted)).words() == wanted


@pytest.mark.parametrize("marks", ['""', "“”", "‘’", "''"])
def test_quotations_and_sentences(marks):
    document = tokenize("{}I can't\r\ngo.{} She left.\r\n\r\nno more".format(*marks))
    layout = lay_out(document)
    assert layout.segment.tolist() == [1] * 7 + [2] * 5
    assert (document.sentences.tolist(), layout.paragraph.tolist()) == ([0, 7, 10], [0] * 10 + [1] * 2)


def test_passages_cover_a_text_with_no_full_stop():
    assert passages(tokenize("One. " + "Word " * 400)) == [range(2), range(2, 162), range(162, 322), range(322, 402)]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["Mira ", "She ", "him", "\r\n", "🙂", '"', "é", "."]) | st.text()).map("".join))
def test_offsets_slice_the_text_as_given(toy, text):
    for model in (toy, zoo.load("coref-rules")):
        mentions = [mention for cluster in model.resolve(text) for mention in cluster]
        assert all(text[start:end] == own for start, end, own in mentions)
        assert len(set(mentions)) == len(mentions)


def test_the_toy_learns_and_takes_one_text_or_many(toy):
    assert texts(toy.resolve(STORY)) == [["Mira", "She"], ["Omar", "him"], ["a kite"]]
    assert toy.resolve(["", " \n", STORY]) == [[], [], toy.resolve(STORY)]
    mentions = places(STORY, "Omar", "him")
    assert list(map(texts, toy.resolve([STORY, STORY], [mentions[::-1] * 2, []]))) == [[["Omar", "him"]], []]
    assert toy.resolve(STORY, itertools.chain(*toy.resolve(STORY))) == toy.resolve(STORY)


@pytest.mark.parametrize(
    ("mentions", "cause"),
    [
        *(([span], "not a span") for span in ((3, 3), (-1, 4), (0, 99))),
        ([(4, 5)], "has no word"),
        *((bad, r"\(start, end\)") for bad in (["Mira"], (0, 4), [(0.0, 4.0)], [(0,)], 3)),
    ],
)
def test_bad_mentions_are_refused(toy, mentions, cause):
    with pytest.raises(ZooError, match=cause):
        toy.resolve(STORY, mentions)


@pytest.mark.parametrize(
    ("rule", "wanted"),
    [
        ("exact", [[0], [1], [2, 5], [3], [4], [6]]),
        ("exact-no-pronouns", [[0], [1], [2], [3], [4], [5], [6]]),
        ("last-token", [[0, 1, 3, 4], [2, 5], [6]]),
        ("last-token-no-overlap", [[0], [1, 3, 4], [2, 5], [6]]),
        ("content", [[0], [1, 3], [2, 5], [4], [6]]),
        ("all-apart", [[index] for index in range(7)]),
        ("all-together", [list(range(7))]),
    ],
)
def test_each_rule(rule, wanted):
    text = "The owner of the farm said It was a farm, an old farm, and it had water."
    spans = places(text, "The owner of the farm", "the farm", "It", "a farm", "an old farm", "it", "water")
    found = zoo.load("coref-rules", rule=rule).resolve(text, spans)
    assert [[spans.index(mention[:2]) for mention in cluster] for cluster in found] == wanted


def test_the_files_tags_go_before_the_taggers():
    tagger, document = zoo.load("coref-rules").tagger, tokenize("the red door opened")
    assert tagger.content(document).tolist() == [False, True, True, False]
    assert tagger.content(dataclasses.replace(document, tags=["NN", "", "DT", "NUM"])).tolist() == [1, 0, 0, 1]


@needs_data
@pytest.mark.parametrize(
    ("rule", "part", "wanted"),
    [
        ("exact", "wsj", {"link_f1": 0.5452, "link_recall": 0.4130, "link_precision": 0.8018}),
        ("exact", "wsj", {"muc_f1": 0.5605, "b_cubed_f1": 0.8153, "ceaf_e_f1": 0.8036}),
        ("exact-no-pronouns", "wsj", {"link_f1": 0.4551, "link_recall": 0.3028, "link_precision": 0.9158}),
        ("last-token", "wsj", {"link_f1": 0.3994, "link_recall": 0.4385, "link_precision": 0.3666}),
        ("last-token-no-overlap", "wsj", {"link_f1": 0.4911, "link_recall": 0.4965, "link_precision": 0.4858}),
        ("exact", "tales", {"link_f1": 0.6511, "link_recall": 0.5545, "link_precision": 0.7884}),
    ],
)
def test_the_rules_give_the_courses_figures(rule, part, wanted):
    paths = MIRROR.glob(f"jacobeisenstein/*/*/psets/ps4/data/{part}/train/*")
    found = given_mention_metrics(
        zoo.load("coref-rules", rule=rule), [each for path in paths for each in read_documents(path)]
    )
    assert {name: round(found[name].value, 4) for name in wanted} == wanted


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("coref-rules", {"rule": "nearest"}, "The rules: exact"),
        ("coref-rules", {"scheme": "gum"}, "no 'scheme'"),
        ("toy", {"rule": "exact"}, "no 'rule'"),
        ("toy", {"scheme": "gum"}, "Its schemes: default"),
    ],
)
def test_a_wrong_option_is_refused(tiny, name, options, cause):
    with pytest.raises(ZooError, match=cause):
        zoo.load(tiny("coref") if name == "toy" else name, **options)


def test_candidates_reach_a_name_at_any_distance(toy):
    text = "Mira Holt left. " + "We saw it. " * 300 + "Mira came."
    spans = [(0, 9), *places(text, *["We", "it"] * 300), (len(text) - 10, len(text) - 6)]
    found = candidates(toy.attributes(with_mentions(tokenize(text), spans)), 5)
    assert [each for each in found[-1].tolist() if each >= 0] == [600, 599, 598, 597, 596, 0]
    assert (found < torch.arange(len(found))[:, None]).all()
    assert found.shape[1] < 10


def test_the_hinge_is_between_the_best_true_and_the_best_false():
    scores = torch.tensor([[0.0, 2.0, 1.5, 0.5], [0.0, 3.0, 1.0, -torch.inf], [0.0, *[-torch.inf] * 3]])
    gold_mask = torch.tensor([[0, 0, 1, 1], [0, 1, 0, 0], [1, 0, 0, 0]]).bool()
    assert hinge_loss(scores, gold_mask).tolist() == [1.5, 0, 0]


def test_spans_may_nest_but_not_cross():
    logits = torch.full((5, 4), -9.0)
    logits[0, 2], logits[1, 2], logits[1, 0], logits[3, 1] = 3, 2, 1, 0.5
    assert choose_spans(logits, 0).tolist() == [[0, 2], [1, 1], [3, 4]]
    assert choose_spans(logits, 0, beside=[(2, 3)]).tolist() == [[1, 3], [1, 1]]


def test_links_go_by_whole_entities_and_keep_a_gender():
    earlier = torch.tensor([[-1, -1, -1], [0, -1, -1], [1, 0, -1], [2, 1, 0]])
    scores = torch.tensor([[1, 0, 0, 0], [0.1, 0.9, 0, 0], [0.9, 0.05, 0.05, 0], [0.05, 0.35, 0.31, 0.29]]).log()
    assert choose_links(scores, earlier, torch.tensor([0, HE, 0, HE]), 0).tolist() == [0, 0, 2, 1]
    assert choose_links(scores, earlier, torch.tensor([0, HE, 0, SHE]), 0).tolist() == [0, 0, 2, 2]


def test_held_out_documents_are_never_trained_on():
    config = read_recipe("tiny-coref")
    (part,) = read_schemes(config, {name: fetch(source) for name, source in config.data.items()}).values()
    training, validation = ({each.text for each in documents} for documents in part)
    held = {each.text for each in read_documents(STORIES) if each.name.startswith("test")}
    assert (len(training), len(validation), len(training | validation | held)) == (18, 2, 24)


def test_the_feature_ranker_learns_and_is_compared_with_a_study(tmp_path):
    overrides = {"method": "features", "studies": [{"title": "apart", "method": "rules", "rule": "all-apart"}]}
    folder = zoo.train("tiny-coref", tmp_path / "run", set=overrides)
    studies = json.loads((folder / "results.json").read_text())["studies"]
    variants = [study for study in studies if not study["baseline"] and study["name"] == "link_f1"]
    assert [(study["system"], study["value"]) for study in variants] == [("apart", 0)]
    assert zoo.info(folder).metrics["test/link_f1"] > 0.5


def test_a_study_of_one_scheme_keeps_every_held_out_source():
    studies = [
        {"title": "trained on GUM alone", "schemes": ["gum"]},
        {"title": "BiLSTM ranker without the encoder", "encoder": False},
        {"title": "feature ranker", "method": "features"},
    ]
    config = read_recipe("coref-en", {"studies": studies})
    ablations = CorefFamily().ablations(config)
    alone = ablations["trained on GUM alone"]
    assert (list(alone.schemes), config.data.keys() - alone.data.keys()) == (["gum"], {"litbank"})
    assert ablations["BiLSTM ranker without the encoder"].encoder is None
    assert ablations["feature ranker"].method == "features"


def test_a_trained_study_is_measured_like_the_model(tmp_path):
    overrides = {"training.max_steps": 2, "studies": [{"title": "features", "method": "features"}]}
    folder = zoo.train("tiny-coref", tmp_path / "run", set=overrides)
    studies = json.loads((folder / "results.json").read_text())["studies"]
    measured = {f"{study['evaluation']}/{study['name']}" for study in studies if study["system"] == "features"}
    assert measured == set(zoo.info(folder).metrics)


def test_a_text_over_the_token_limit_is_refused_before_any_work(tiny, toy, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(type(toy), "find", lambda *_: pytest.fail("The first text was resolved."))
    longest = "a " * 150_000
    toy.check_length(longest)
    with pytest.raises(ZooError, match="more than 150,000 tokens"):
        toy.resolve([STORY, longest + "."])
    (tmp_path / "texts.csv").write_text(f"text\n{STORY}\n{longest}.\n")
    refused = cli("run", tiny("coref"), "--input", tmp_path / "texts.csv")
    assert (refused.out, "more than 150,000 tokens" in refused.err) == ("", True)
    with pytest.raises(ZooError, match="more than 1,000,000 tokens"):
        zoo.load("coref-rules").resolve("!" * 1_000_001)


def test_a_resolver_shows_its_name_and_options(toy):
    rules = zoo.load("coref-rules")
    assert repr(rules.using(rule="content")) == f"RuleResolver('{rules.reference}', rule='content')"
    assert repr(toy.using(scheme="default")).endswith("scheme='default', schemes=['default'])")
    assert (rules.rule, "scheme=None" in repr(toy)) == ("exact", True)


def test_pretrained_vectors_start_the_embedding(tmp_path):
    (tmp_path / "vectors.txt").write_text("mira 5 5 5\nomar -5 -5 -5\n")
    overrides = {"data.glove.path": tmp_path / "vectors.txt", "model.vectors": "glove", "training.max_steps": 1}
    with pytest.raises(ZooError, match="3 wide"):
        zoo.train("tiny-coref", tmp_path / "wide", set=overrides)
    folder = zoo.train("tiny-coref", tmp_path / "run", set=overrides | {"model.embedding_width": 3})
    row = 1 + json.loads((folder / "words.json").read_text()).index("omar")
    np.testing.assert_allclose(load_weights(folder / "weights.safetensors")["tables.0"][row], -5, atol=0.1)


def test_files_without_tags_borrow_a_tagger(tmp_path):
    lines = [line.split(" ") for line in STORIES.read_text().splitlines()]
    (tmp_path / "bare.conll").write_text("\n".join(" ".join(cells[:4] + cells[5:]) for cells in lines))
    overrides = {"data.stories.path": tmp_path / "bare.conll", "training.max_steps": 1}
    with pytest.raises(ZooError, match='parent = "coref-rules"'):
        zoo.train("tiny-coref", tmp_path / "without", set=overrides)
    folder = zoo.train("tiny-coref", tmp_path / "run", set=overrides | {"parent": "coref-rules"})
    np.testing.assert_array_equal(zoo.load(folder).tagger.weights, zoo.load("coref-rules").tagger.weights)


def test_evaluate_takes_a_file_or_a_folder(tiny, tmp_path):
    shutil.copy(STORIES, tmp_path)
    figures = zoo.evaluate(tiny("coref"), STORIES)
    assert figures == zoo.evaluate(tiny("coref"), tmp_path)
    assert min(figures["conll_f1"], figures["raw_conll_f1"]) > 0.85


def test_run_reads_a_text_file_as_one_text(tiny, cli, tmp_path, monkeypatch):
    text = STORY.replace(". ", ".\r\n")
    (tmp_path / "story.txt").write_bytes(text.encode("utf-8-sig"))
    found = json.loads(cli("run", tiny("coref"), "--input", tmp_path / "story.txt", "--json").out)
    assert (found["text"], found["clusters"][0][1]) == (text, {"start": 16, "end": 19, "text": "She"})
    shown = "[Mira](1) met [Omar](2). [She](1) gave [him](2) a kite.\n"
    assert cli("run", tiny("coref"), stdin=STORY.encode()).out == shown
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[31mShe" in cli("run", tiny("coref"), STORY).out


def test_run_writes_conll_that_scores_as_its_own_answer(tiny, cli, tmp_path):
    assert cli("run", tiny("coref"), STORY, STORY, "--output", tmp_path / "out.conll").status == 0
    assert (tmp_path / "out.conll").read_text() == cli("run", tiny("coref"), STORY, STORY, "--format", "conll").out
    assert zoo.evaluate(tiny("coref"), tmp_path / "out.conll")["raw_conll_f1"] == pytest.approx(1)
    assert "cannot write 'html'" in cli("run", tiny("reorder"), "a b", "--format", "html").err


def test_run_rewrites_a_file_exactly(tiny, toy, cli, tmp_path):
    (tmp_path / "story.txt").write_bytes(b"Mira met Omar.\r\nShe gave  him a kite.")
    cli("run", tiny("coref"), "--input", tmp_path / "story.txt", "--format", "rewritten", "--output", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b"Mira met Omar.\r\nMira gave  Omar a kite."
    wanted = "Mira met Omar. Mira gave Omar a kite."
    assert toy.rewrite([STORY, ""]) == [wanted, ""]
    assert cli("run", tiny("coref"), STORY, STORY, "--format", "rewritten").out == f"{wanted}\n" * 2
    assert json.loads(cli("run", tiny("coref"), STORY, "--rewrite", "--json").out)["rewritten"] == wanted
    assert "does not rewrite" in cli("run", "coref-rules", STORY, "--format", "rewritten").err


def test_another_language_gets_a_message_and_no_clusters(tiny, toy, cli, capsys):
    text = "Mira bertemu Omar. Dia memberinya sebuah layang-layang."
    assert (toy.resolve(text), toy.rewrite(text)) == ([], text)
    assert capsys.readouterr().err.count("only English") == 2
    shown = cli("run", tiny("coref"), text, "--json")
    assert (json.loads(shown.out)["clusters"], shown.err.count("only English")) == ([], 1)


def test_the_page_keeps_text_as_text(cli):
    text = 'The cat <script>alert("x")</script> &amp; </article> The cat.'
    tags, parts = [], []

    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)

        def handle_data(self, data):
            if "article" in tags:
                parts.append(data)

    Page().feed(cli("run", "coref-rules", text, "--format", "html").out)
    assert set(tags) == {"html", "meta", "title", "style", "article", "mark"}
    assert "".join(parts).strip() == text


def test_the_shipped_model_meets_its_bars():
    bars = {"litbank_given/conll_f1": 0.78, "gum_given/conll_f1": 0.78, "news_given/link_f1": 0.6}
    bars |= {"litbank_raw/conll_f1": 0.62, "litbank_default/conll_f1": 0.62}
    assert [name for name, bar in bars.items() if zoo.info("coref-en").metrics[name] < bar] == []
    assert abs(zoo.info("coref-en").metrics["names/conll_f1_gap"]) < 0.02


def test_the_shipped_model_reaches_71_on_raw_litbank():
    assert zoo.info("coref-en").metrics["litbank_raw/conll_f1"] >= 0.71


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Aisha told Ben that she had lost his keys", [["Aisha", "she"], ["Ben", "his"]]),
        ("Ben told Aisha that she had lost his keys.", [["Ben", "his"], ["Aisha", "she"]]),
        ("My sister bought a laptop. It broke, so she returned it.", [["My sister", "she"], ["a laptop", "It", "it"]]),
        ("Siti met Ahmad at the market. He gave her a mango.", [["Siti", "her"], ["Ahmad", "He"]]),
        ("Ali and Abu sang, and then they left.", [["Ali and Abu", "they"]]),
        ("I met Joe 😂😂 and he laughed.", [["Joe", "he"]]),
        ("Ana: I won.\nBen: I saw you.", [["Ana", "I", "you"], ["Ben", "I"]]),
        ("The children ran outside because they were bored.", [["The children", "they"]]),
    ],
)
def test_everyday_pronouns(english, text, wanted):
    assert [cluster for cluster in texts(english.resolve(text)) if len(cluster) > 1] == wanted


@pytest.mark.parametrize("between", ["We waved to our neighbours. ", "He waved to his neighbours. "])
def test_an_entity_is_kept_across_a_long_text(english, between):
    text = "Aisha Rahman opened the shop. " + between * 60 + "Then Aisha Rahman went home."
    assert ["Aisha Rahman", "Aisha Rahman"] in texts(english.resolve(text))


def test_the_shipped_model_rewrites(english):
    assert (
        english.rewrite("Aisha told Ben that she had lost his keys.")
        == "Aisha told Ben that Aisha had lost Ben's keys."
    )


def test_a_common_word_loses_the_capital_of_its_sentence(english):
    text = "{} students live here. Everyone likes their music."
    assert english.rewrite(text.format("Young")).endswith("likes young students' music.")
    assert english.rewrite(text.format("Malaysian")).endswith("likes Malaysian students' music.")


def test_a_pronoun_that_the_schemes_dispute_is_left_alone(english):
    text = "Apple announced a new phone on Tuesday. The company said it would ship in May."
    assert "said Apple" not in english.rewrite(f"{text} Tim Cook, its chief executive, said he was proud of the team.")


def test_schemes_mark_different_things(english):
    text = "The mayor signed the contract."
    assert texts(english.using(scheme="litbank").resolve(text)) == [["The mayor"]]
    assert texts(english.using(scheme="gum").resolve(text)) == [["The mayor"], ["the contract"]]
