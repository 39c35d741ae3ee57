"""Completing words, token healing and ranking candidates."""

import json
import math
import unicodedata

import numpy as np
import pytest
from helpers import ROOT, SENTENCES
from hypothesis import example, given, settings, strategies

import zoo
from zoo import ZooError
from zoo.families.language_model import LanguageModelFamily
from zoo.families.language_model.evaluate_typing import WordFrequencies, keystrokes, require_words, with_faults
from zoo.families.language_model.words import typed_part
from zoo.workflows import run

SAVED = ROOT / "tests" / "saved"
SUBWORDS, WORDS = SAVED / "format-1" / "language-model", SAVED / "format-1-more" / "language-model"


@pytest.fixture(scope="module")
def malay():
    return zoo.load("awd-lstm-ms", "cpu")


@pytest.fixture(scope="module")
def small():
    return zoo.load(SUBWORDS, "cpu")


@pytest.fixture(scope="module")
def whole_words():
    return zoo.load(WORDS, "cpu")


def words(found):
    return [word for word, _ in found]


@pytest.mark.parametrize(
    ("prompt", "typed", "first"),
    [
        ("Terima ka", "ka", "kasih"),
        ("Terima kasih", "kasih", "kasih"),
        ("Perdana ", "", "Menteri"),
        ("Ibu kota (Kuala Lu", "Lu", "Lumpur"),
        ('Katanya, "Terim', "Terim", "Terima"),
        ("Presiden UM", "UM", "UMNO"),
        ("TERIMA KA", "KA", "KASIH"),
        ("Taman permainan kanak-", "kanak-", "kanak-kanak"),
        ("Dewan meluluskan rang undang-un", "undang-un", "undang-undang"),
        ("Keputusan itu diumu", "diumu", "diumumkan"),
        ("Tajuk\r\nTerima ka", "ka", "kasih"),
        pytest.param("Hujan turun sepanjang hari. " * 50_000 + "Terima ka", "ka", "kasih", id="long"),
    ],
)
def test_completions_are_whole_words_that_begin_with_what_was_typed(malay, prompt, typed, first):
    found = malay.complete(prompt)
    assert found[0][0] == first
    assert len(set(words(found))) == 5
    assert all(word.startswith(typed) and " " not in word for word in words(found))
    assert typed_part(prompt, found) == typed
    assert found == sorted(found, key=lambda pair: -pair[1])
    assert 0.5 < sum(probability for _, probability in found) <= 1.0001


@pytest.mark.parametrize("prompt", ["", "Terima kasih,", "Dia berkata, “"])
def test_with_no_word_begun_the_next_words_are_offered(malay, prompt):
    assert words(malay.complete(prompt, 3)) == words(malay.next_words(prompt, 3))


def test_letters_that_begin_no_word_get_no_completion(malay, whole_words):
    assert malay.complete(["Saya xqzj", "a" * 500]) == [[], []]
    assert whole_words.complete("xqzj") == []


def test_a_completion_has_the_probability_of_its_word_given_the_letters(malay):
    following = dict(malay.next_words("Kerajaan akan", 100))
    (first, first_given), (second, second_given) = malay.complete("Kerajaan akan me", 2)
    assert first_given / second_given == pytest.approx(following[first] / following[second], rel=1e-3)
    assert first_given > following[first]


def test_a_longer_list_of_next_words_begins_with_the_shorter(malay):
    many = malay.next_words("Kerajaan akan", 150)
    assert len(many) == 150
    assert words(many[:10]) == words(malay.next_words("Kerajaan akan", 10))


def test_apostrophes_and_decomposed_accents():
    assert zoo.load("awd-lstm-en", "cpu").complete("I don")[0][0] == "don't"
    typed = unicodedata.normalize("NFD", "Việ")
    assert zoo.load("awd-lstm-vi", "cpu").complete(f"Hà Nội là thủ đô của {typed}")[0][0] == f"{typed}t"


def test_a_prompt_that_stops_inside_a_word_is_healed(malay):
    assert malay.generate("Terima ka", 5, seed=0).startswith("sih")
    assert malay.generate("Perdana Ment", 1, temperature=0) == "eri"
    assert malay.next_words("Terima ka", 1)[0][0] == "kasih"
    assert malay.next_words("Terima ka ", 1)[0][0] != "kasih"


@pytest.mark.parametrize(("language", "prompt", "rest"), [("zh", "中华人民共", "和国"), ("th", "นโยบายของรัฐบา", "ล")])
def test_healing_in_a_script_without_spaces(language, prompt, rest):
    model = zoo.load(f"awd-lstm-{language}", "cpu")
    assert model.generate(prompt, 3, seed=0).startswith(rest)
    assert model.next_words(prompt)[0][0] == rest
    found = model.complete(prompt)
    assert typed_part(prompt, found)
    assert found[0][0] == typed_part(prompt, found) + rest


def test_a_tokenizer_of_whole_words_completes_and_heals(whole_words):
    first = whole_words.next_words("", 50)
    word = next(word for word in words(first) if word.isascii() and len(word) > 3)
    assert word in words(whole_words.complete(word[:-1]))
    assert word.capitalize() in words(whole_words.complete(word[:-1].capitalize()))
    assert word.upper() in words(whole_words.complete(word[:-1].upper()))
    assert whole_words.generate(word[:-1], 1, temperature=0) == word[-1]


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(strategies.text("Ibu nasi.-'(\n\u200d\u0301é马ก😀▁\x00", max_size=12))
@example("\u200d")
@example("马" * 60)
def test_any_prompt_can_be_completed_continued_and_ranked_after(small, whole_words, prompt):
    for model in (small, whole_words):
        assert all(0 <= probability <= 1.0001 for _, probability in model.complete(prompt) + model.next_words(prompt))
        tokens = list(model.stream(prompt, 4, seed=0))
        assert "".join(token.text for token in tokens) == model.generate(prompt, 4, seed=0)
        assert all(-math.inf < token.log_prob <= 0 for token in tokens)
        assert all(math.isfinite(score) for _, score in model.rank([prompt, "nasi", ""], prompt))


def test_ranking_favours_neither_the_short_nor_the_long(malay):
    true = "Polis menahan tiga lelaki untuk membantu siasatan kes itu."
    wrong = [true.replace("membantu ", other) for other in ("", "membantu membantu ", "durian ", "membantu meja ")]
    wrong += [true.replace("tiga lelaki", "tiga"), true.replace("menahan", "menahn"), f"Polis {true}", ""]
    assert malay.rank([*wrong, true])[0][0] == true


@pytest.mark.parametrize("junk", ["😀😀😀😀", "Привет мир", "â€™", "https://www.facebook.com", "!!!!!!!!!!"])
def test_junk_gains_nothing_by_being_predictable(malay, junk):
    true = "Saya makan nasi di kedai itu."
    assert malay.rank([true.replace("nasi", f"nasi {junk}"), f"{true} {junk}", true])[0][0] == true


def test_reduplication_is_no_doubled_word(malay):
    candidates = ["Kanak bermain di taman.", "Kanak-kanak bermain di taman."]
    assert malay.rank(candidates)[0][0] == candidates[1]


def test_the_context_decides(malay):
    assert malay.rank(["makam", "makan"], "Kami berhenti di restoran untuk")[0][0] == "makan"
    assert malay.rank(["makan", "makam"], "Jenazah baginda disemadikan di ")[0][0] == "makam"


@pytest.mark.parametrize(
    ("context", "space", "candidates"),
    [
        ("Ibu memasak", " ", ["nasi", "ikan di"]),
        ("Ibu (", "", ["nasi", "di"]),
        ("Ibu", "", [".", ", ya"]),
        ("他生于", "", ["1949年", "北京"]),
        ("„Ibu“", " ", ["nasi", "di"]),
    ],
)
def test_a_context_is_joined_as_text_is_written(small, context, space, candidates):
    apart, whole = (
        dict(small.rank(candidates, context)),
        dict(small.rank(context + space + each for each in candidates)),
    )
    first, second = (whole[context + space + each] - apart[each] for each in candidates)
    assert first == pytest.approx(second, abs=1e-3)


def test_a_score_does_not_depend_on_the_other_candidates(small):
    candidates = ["nasi di dapur.", "nasi", "ikan di pasar. " * 60, "nasi"]
    together = small.rank(candidates, "Ibu memasak")
    assert sorted(words(together)) == sorted(candidates)
    for text, score in together:
        assert small.rank([text], "Ibu memasak") == [(text, pytest.approx(score, abs=1e-2))]
    assert small.rank([]) == []


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [("complete", ("Ibu", 0), "'k'"), ("rank", (["a"], None), "'context'"), ("rank", ([1],), "index 0")],
)
def test_a_bad_argument_is_named(small, method, arguments, message):
    with pytest.raises(ZooError, match=message):
        getattr(small, method)(*arguments)


def test_a_saved_export_completes_and_ranks_as_its_model_does(whole_words):
    pytest.importorskip("onnxruntime")
    exported = zoo.load_onnx(f"{WORDS}-onnx")
    known = words(whole_words.next_words("", 4))
    for job in (lambda model: model.complete(known[0][:1]), lambda model: model.rank(known, " ".join(known))):
        assert dict(job(exported)) == pytest.approx(dict(job(whole_words)), abs=1e-3)


def test_run_completes(cli):
    row = json.loads(cli("run", "awd-lstm-ms", "--complete", "--top-k", 2, "--json", "Terima ka").out)
    assert (row["typed"], row["completions"][0], len(row["probabilities"])) == ("ka", "kasih", 2)


def test_run_ranks_all_rows_together(cli, small, monkeypatch):
    monkeypatch.setattr(run, "ROWS_AT_ONCE", 2)
    candidates = ["di nasi nasi", "xyz", "nasi di dapur."]
    best = words(small.rank(candidates, "Ibu memasak"))
    arguments = "run", SUBWORDS, "--rank", "--context", "Ibu memasak", *candidates
    assert [line.split("\t")[1] for line in cli(*arguments).out.splitlines()] == best
    rows = map(json.loads, cli(*arguments, "--json").out.splitlines())
    assert [(row["text"], row["rank"]) for row in rows] == [(text, best.index(text) + 1) for text in candidates]


@pytest.mark.parametrize(
    "options",
    [{"rank": True, "complete": True}, {"context": "Ibu"}, {"rank": True, "top_k": 2}, {"complete": True, "seed": 0}],
)
def test_run_refuses_an_option_that_would_do_nothing(small, options):
    with pytest.raises(ZooError, match=list(options)[-1]):
        LanguageModelFamily().run(small, ["Ibu"], **options)


def test_keystrokes_are_counted_as_on_a_keyboard():
    frequencies = WordFrequencies(["di di di ke ke ke dan dan dan dapur dapur"])
    # One key for "di ", "d" and one key for "dapur", and every key for the rest.
    assert keystrokes(frequencies, "di dapur, Ali") == 1 + 2 + len(", Ali")
    with pytest.raises(ZooError, match="no spaces"):
        require_words(["我们今天在家里读书。"])


def test_each_fault_changes_one_word():
    for true, *others in with_faults(["Ibu memasak nasi di dapur.", "Ayah membaca buku di rumah.", "Ya."]):
        assert [len(each.split()) - len(true.split()) for each in others] == [-1, 0, 1]
        assert true not in others


def test_a_recipe_measures_completion_beside_word_frequencies_and_verifies(tmp_path):
    (tmp_path / "test.txt").write_text("\n".join(SENTENCES.read_text().splitlines()[:4]))
    data = {"path": str(tmp_path / "test.txt")}
    folder = zoo.train("tiny-language-model", tmp_path / "run", set={"training.epochs": 2})
    added = {f"evaluations.{kind}": {"kind": kind, "data": data} for kind in ("completion", "ranking")}
    zoo.train("tiny-language-model", folder, set={"training.epochs": 2, **added})
    results = json.loads((folder / "results.json").read_text())
    assert [(each["system"], each["name"]) for each in results["studies"] if each["evaluation"] != "test"] == [
        ("word frequencies", "keystrokes_saved")
    ]
    assert zoo.info(folder).metrics["ranking/against_doubled_word"] == 1
    assert zoo.verify(folder, data=tmp_path).passed


def test_texts_of_very_different_lengths_score_as_they_do_alone(small):
    texts = ["Ibu memasak nasi di dapur. " * count for count in (400, 150, 7, 0)]
    np.testing.assert_allclose(small.log_prob(texts), [small.log_prob(text) for text in texts], rtol=1e-5)
