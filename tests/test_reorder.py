import io
import itertools
import random

import numpy as np
import pytest
import torch
from helpers import SENTENCES, edit_manifest

import zoo
from zoo import ZooError
from zoo.data.fetch import fetch
from zoo.families.reorder.data import PLAIN, TEST, TRAIN, TYPED, prepare
from zoo.families.reorder.model import Reorderer
from zoo.families.reorder.train import recipe_parameters
from zoo.metrics.ordering import bleu, substring_score
from zoo.nn.saving import count_parameters
from zoo.workflows.recipes import read_recipe

LINES = SENTENCES.read_text().splitlines()


@pytest.fixture(scope="module")
def english():
    return zoo.load("reorder-en", "cpu")


def test_the_score_is_the_exams():
    wanted = "at first henry wanted to be friends with the king of france"
    assert substring_score(wanted, "henry wanted to be friends with king of france at the first") == 0.5423728813559322
    assert (
        substring_score("the king", "the king of france") == substring_score("the king of france", "the king") == 8 / 18
    )
    assert substring_score("x " + "ab " * 100, "ab " * 100 + "y ") == 300 / 302
    assert bleu([wanted], [wanted]).value == pytest.approx(1)


def test_the_tiny_recipe_learns(tiny):
    assert zoo.info(tiny("reorder")).metrics["test/score"] > 0.9
    assert zoo.evaluate(tiny("reorder"), SENTENCES)["exact_match"] > 0.9


@pytest.mark.parametrize("setting", [{"model.guided": True}, {"model.matching": True}, {"training.neighbour_loss": 1}])
def test_parts_that_read_counts_are_refused_without_them(setting):
    plain = {"model.least_counts": [], "model.guided": False, "model.matching": False, "training.neighbour_loss": 0}
    assert not read_recipe("tiny-reorder", plain).model.least_counts
    with pytest.raises(ZooError, match=r"need 'model\.least_counts'"):
        read_recipe("tiny-reorder", plain | setting)


def test_a_new_recipe_has_every_part_of_the_shipped_model():
    new, shipped = read_recipe("reorder-any", {"language": "sw"}), read_recipe("reorder-en")
    parts = {
        "model": {"least_counts", "gated", "first_values", "guided", "matching"},
        "training": {"anchoring", "neighbour_loss"},
        "decoding": {"choice"},
    }
    assert new.model_dump(include=parts) == shipped.model_dump(include=parts)


def test_a_checkpoint_resumes_whole_or_is_refused(tmp_path, capsys):
    def resume_with(old, new):
        saved = torch.load(io.BytesIO(original))
        for part in ("network", "best"):
            assert any(new in key for key in saved[part])
            saved[part] = {key.replace(new, old): tensor for key, tensor in saved[part].items()}
        torch.save(saved, checkpoint)
        (tmp_path / "manifest.json").unlink()
        zoo.train("tiny-reorder", tmp_path, set=settings)

    settings = {"training.max_steps": 2}
    zoo.train("tiny-reorder", tmp_path, set=settings)
    (checkpoint,) = tmp_path.rglob("*.pt")
    original, weights = checkpoint.read_bytes(), (tmp_path / "weights.safetensors").read_bytes()
    resume_with("asking", "qkv_proj")
    assert "Resuming at step 2" in capsys.readouterr().err
    assert (tmp_path / "weights.safetensors").read_bytes() == weights
    with pytest.raises(ZooError, match="checkpoint"):
        resume_with("unheard_of", "qkv_proj")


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
    assert zoo.info("reorder-en").metrics["exam/score"] >= 0.61


def test_words_that_look_the_same_to_the_model_come_in_alphabetical_order(english):
    pairs = [("Zyxaring", "Zyxboring"), ("Qorathan", "Qorethan"), ("1234567", "1239567")]
    texts = [f"{first} and {second} are towns in France." for first, second in pairs]
    assert english.reorder(texts) == list(map(english.reorder, texts)) == texts
    first, second = english.n_best(texts[0], 2)
    assert second == ("Zyxboring and Zyxaring are towns in France.", first.probability)


def test_only_a_stated_margin_prunes(english, tiny):
    assert repr(english).endswith("beam=16, margin=2.0)")
    assert repr(zoo.load("reorder-en", "cpu", beam=16)).endswith("beam=16)")
    assert "margin" not in repr(zoo.load(tiny("reorder")))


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


def test_run_names_an_overlong_row_before_any_work(cli, tmp_path, monkeypatch):
    (tmp_path / "lines.txt").write_text("king the france of\n" * 3000 + "word " * 65)
    monkeypatch.setattr(Reorderer, "reorder", lambda *_: pytest.fail("A row was reordered."))
    result = cli("run", "reorder-en", "--input", tmp_path / "lines.txt")
    assert "lines.txt, row 3001" in result.err
    assert "more than 64 words" in result.err
    assert not result.out
