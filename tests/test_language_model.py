import math
import re
import tracemalloc

import numpy as np
import pytest
import torch
from helpers import SENTENCES
from hypothesis import example, given, settings, strategies

import zoo
from zoo import ZooError
from zoo.batching import END
from zoo.data.ngram import NGram
from zoo.data.tokenizers import SubwordTokenizer, TokenizerSettings, WordTokenizer
from zoo.families.language_model.batch_reading import BatchReader
from zoo.families.language_model.generation import Generator, Sampling
from zoo.nn.spans import MIN_TOKENS
from zoo.training.config import LanguageTraining
from zoo.workflows.recipes import build_recipe, read_recipe


@pytest.fixture(scope="module")
def model(tiny):
    return zoo.load(tiny("language-model"), "cpu")


@pytest.fixture(scope="module")
def malay():
    return zoo.load("awd-lstm-ms", "cpu")


@settings(derandomize=True, deadline=None, database=None)
@given(strategies.text())
@example("  Dua  ruang\t\r\n▁tanda▁ <unk> </s> <0x41> ﬁ e\u0301 \x00 \ufffd ")
def test_the_tokenizer_is_lossless(model, text):
    ids = model.tokenizer.encode(text)
    assert model.tokenizer.decode(ids) == text
    assert END not in ids


def test_the_word_tokenizer_marks_capitals_and_prints_no_marks():
    text = "Kanak-kanak UMNO (baharu), 2.5 juta. Ya!"
    tokenizer = WordTokenizer.train([text] * 2 + ["jarang"], TokenizerSettings(kind="words", min_count=2))
    assert tokenizer.decode(tokenizer.encode(text)) == text
    assert tokenizer.encode("UMNO")[1:] == tokenizer.encode("umno")
    assert tokenizer.encode("jarang")[0] in tokenizer.unprintable


def test_a_word_level_model_generates_plain_text_and_claims_no_bits_per_byte(tmp_path):
    folder = zoo.train("tiny-language-model", tmp_path, set={"tokenizer.kind": "words", "training.epochs": 12})
    assert list(zoo.info(folder).metrics) == ["test/perplexity", "test/accuracy"]
    assert re.fullmatch(r"[A-Z][a-z-]+( [a-z]+)+\.", zoo.load(folder).generate(temperature=0))
    assert zoo.load(folder).next_words("Ibu memasak nasi", k=1)[0][0] == "di"


def test_log_prob_is_the_text_and_then_its_end(model):
    text = "Ibu memasak nasi di dapur. " * 9
    ids = torch.tensor([END, *model.tokenizer.encode(text), END])
    logits = model.network.logits(model.network.encoder(ids[:-1, None]).output[:, 0])
    expected = -torch.nn.functional.cross_entropy(logits, ids[1:], reduction="sum").item()
    assert model.log_prob(text) == pytest.approx(expected, rel=1e-5)
    assert model.perplexity(text) == pytest.approx(math.exp(-expected / (len(ids) - 1)), rel=1e-4)


def test_bits_per_byte_counts_utf8_bytes_and_no_line_endings(model, tiny, tmp_path):
    lines = ["Ibu memasak nasi.", "Kafé 马来"]
    (tmp_path / "text.txt").write_bytes("\r\n".join(lines).encode())
    expected = -model.log_prob(lines).sum() / math.log(2) / (17 + 12)
    assert zoo.evaluate(tiny("language-model"), tmp_path / "text.txt")["bits_per_byte"] == pytest.approx(
        expected, rel=1e-4
    )


def test_a_seed_repeats_and_leaves_the_global_generators_alone(malay):
    before = torch.get_rng_state()
    first = malay.generate("Durian ialah buah", seed=0)
    assert malay.generate(["Lain", "Durian ialah buah"], seed=0)[1] == first
    assert malay.generate("Durian ialah buah", seed=1) != first
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("options", [{}, {"temperature": 1.5, "top_p": 1}])
def test_many_prompts_get_the_texts_that_they_get_alone(model, malay, options):
    prompts = ["", "Lain ", *(line[:12] for line in SENTENCES.read_text().splitlines()[:150])]
    for each, texts in ((model, prompts), (malay, prompts[:20])):
        alone = ["".join(token.text for token in each.stream(prompt, 8, seed=1, **options)) for prompt in texts]
        assert each.generate(iter(texts), 8, seed=1, **options) == alone
    assert model.generate([]) == []
    assert model.generate(prompts, 0) == [""] * len(prompts)


@pytest.mark.parametrize("rounds_alike", [True, False])
def test_a_batch_is_used_only_if_it_rounds_as_one_text_does(model, rounds_alike):
    rows = []

    def steps(ids, state):
        rows.append(len(ids))
        logits = np.sin(ids[:, -1:] * np.arange(model.tokenizer.size)).astype(np.float32)
        return logits if rounds_alike or len(ids) == 1 else np.nextafter(logits, 2), [ids[None, :, -1:]]

    def step(ids, state):
        logits, state = steps(np.array([ids]), state)
        return logits[0], state

    generator = Generator(step, model.tokenizer)
    texts = BatchReader(generator, steps).finish(generator.writing("", 20, 20, Sampling(), seed) for seed in range(4))
    assert rows.count(4) == (21 if rounds_alike else 1)
    assert texts == [generator.generate("", 20, 20, Sampling(), seed) for seed in range(4)]


def test_greedy_is_the_limit_of_top_k_and_top_p(malay):
    greedy = malay.generate("Kerajaan akan", temperature=0)
    assert (
        malay.generate("Kerajaan akan", top_k=1, seed=3) == greedy == malay.generate("Kerajaan akan", top_p=0, seed=4)
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.5, 0.3, 0.2]),
        ({"top_k": 2}, [0.625, 0.375, 0]),
        ({"top_p": 0.6}, [0.625, 0.375, 0]),
        ({"temperature": 0.5}, [0.658, 0.237, 0.105]),
    ],
)
def test_sampling_draws_from_the_right_distribution(options, expected):
    sampling, random = Sampling(**{"temperature": 1, "top_p": 1} | options), np.random.default_rng(0)
    draws = [sampling.choose(np.log([0.5, 0.3, 0.2]), random) for _ in range(3000)]
    assert np.bincount(draws, minlength=3) / 3000 == pytest.approx(expected, abs=0.03)


def test_repetition_control_stops_loops(malay):
    def distinct_share(**options):
        words = malay.generate("Saya", 200, min_tokens=200, temperature=0, **options).split()
        runs = list(zip(words, words[1:], words[2:], words[3:], strict=False))
        return len(set(runs)) / len(runs)

    assert distinct_share(repetition_penalty=1, no_repeat_ngram=0) < 0.8
    assert distinct_share() == 1


@pytest.mark.parametrize("prompt", ["", " ", "Perdana Menteri ", "Tajuk\n", "马来语", "x" * 5000])
def test_generated_text_is_ordinary(malay, prompt):
    text = malay.generate(prompt, 30, min_tokens=10, seed=0)
    assert text.strip()
    assert not re.search(r"▁|<0x|<unk>|</s>|\ufffd|[\x00-\x1f]", text)
    assert not ((not prompt or prompt[-1].isspace()) and text.startswith(" "))


def test_generation_reads_each_token_once(malay, monkeypatch):
    lengths, step = [], malay._generator._step
    monkeypatch.setattr(malay._generator, "_step", lambda ids, state: lengths.append(len(ids)) or step(ids, state))
    malay.generate("", 50, min_tokens=50, seed=0)
    assert lengths == [1] * 50
    assert malay.generate("Saya", 0) == ""


@pytest.mark.parametrize(
    "options",
    [{"max_tokens": -1}, {"temperature": -1}, {"temperature": math.nan}, {"top_k": 0}, {"top_p": 2}, {"seed": "x"}],
)
def test_a_bad_option_is_named(model, options):
    with pytest.raises(ZooError, match=next(iter(options))):
        model.generate("Ibu", **options)


def test_next_words_are_whole_and_ranked(malay):
    words = malay.next_words("Perdana", k=5)
    assert words[0][0] == "Menteri"
    assert words == malay.next_words("Perdana ", k=5) == sorted(words, key=lambda pair: -pair[1])
    assert len(words) == 5
    assert 0.5 < sum(probability for _, probability in words) <= 1
    assert malay.next_words("Dewan meluluskan rang", k=1)[0][0] == "undang-undang"


def test_the_bundled_model_prefers_malay_word_order(malay):
    good, bad = malay.log_prob(["Kerajaan akan membina sekolah baharu.", "Sekolah akan baharu kerajaan membina."])
    assert good > bad + 5


def test_a_script_without_spaces(tmp_path):
    random = np.random.default_rng(0)
    slots = [
        ["我们", "他们", "老师", "学生"],
        ["今天", "明天", "晚上", "早上"],
        ["在家里", "在学校", "在公园"],
        ["读书", "吃饭", "唱歌", "跑步"],
    ]
    (tmp_path / "text.txt").write_text(
        "\n".join("".join(random.choice(slot) for slot in slots * 2) + "。" for _ in range(400))
    )
    overrides = {
        "data.text.path": tmp_path / "text.txt",
        "language": "zh",
        "tokenizer.size": 300,
        "training.epochs": 10,
    }
    chinese = zoo.load(zoo.train("tiny-language-model", tmp_path / "run", set=overrides))
    assert re.fullmatch(r"[\u4e00-\u9fff。]{4,}", chinese.generate("我们", temperature=0))
    assert chinese.next_words("我们今天在家里", k=1)[0][0] in slots[3]


@pytest.mark.parametrize("order", [1, 2, 5])
@pytest.mark.parametrize("prompt", ["", "Ibu", "Ibu memasak nasi di", "zzz"])
def test_the_ngram_baseline_is_a_distribution(order, prompt):
    lines = SENTENCES.read_text().splitlines()[:100]
    tokenizer = SubwordTokenizer.train(lines, TokenizerSettings(size=330))
    ngram = NGram(
        np.array([token for line in lines for token in (END, *tokenizer.encode(line))]), tokenizer.size, order
    )
    context = [END, *tokenizer.encode(prompt)]
    total = sum(ngram.probabilities(np.array([*context, token]))[len(context) - 1] for token in range(tokenizer.size))
    assert total == pytest.approx(1, abs=1e-5)


def test_single_steps_give_what_one_pass_gives(malay):
    ids, state = malay._generator.context("Perdana Menteri berkata"), None
    for token in ids:
        logits, state = malay._generator.read([token], state)
    np.testing.assert_allclose(logits, malay._generator.read(ids)[0], atol=1e-4)


def test_a_very_long_text_scores_the_same_alone_and_beside_another(model):
    text = (SENTENCES.read_text() * 2)[:40_000]
    assert len(model.tokenizer.encode(text)) > MIN_TOKENS
    for method in (model.log_prob, model.embed):
        np.testing.assert_allclose(method(text), method([text, text])[0], atol=1e-5, rtol=1e-7)


def test_the_defaults_suit_pretraining_or_with_a_parent_fine_tuning():
    def training(**keys):
        values = {"name": "new", "family": "language_model", "language": "ms", "data": {"text": {"path": "text.txt"}}}
        return build_recipe(values | keys, {}, "A recipe").training

    best = {"batch_size", "min_steps", "window", "optimizer", "learning_rate", "muon_learning_rate", "weight_decay"}
    tuned = read_recipe("awd-lstm-wikipedia", {"language": "ms"}).training
    assert training().model_dump(include=best) == tuned.model_dump(include=best)
    assert training(training={"batch_size": 64}).min_steps is None
    assert training(parent="awd-lstm-ms").model_dump(exclude={"min_steps"}) == LanguageTraining().model_dump()
    assert training(parent="awd-lstm-ms").min_steps is None


def test_continuing_a_long_prompt_takes_a_few_bytes_for_each_token(tiny):
    tokenizer = zoo.load(tiny("language-model")).tokenizer
    generator = Generator(lambda ids, state: (np.zeros(tokenizer.size), state), tokenizer)
    prompt = "".join(map(chr, np.random.default_rng(0).integers(0x4E00, 0x9000, 30_000)))
    tracemalloc.start()
    continuation = generator.generate(prompt, 5, 5, Sampling(), 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert continuation
    assert peak < 30 * len(tokenizer.encode(prompt))
