"""These need no fixture and no torch: .ci/plain-install runs them again under the newest tokenizers."""

import json
import pickle

import pytest

from zoo.hub.encoder_tokenizer import FEW_CALLS, OPTIONS, TOKENIZER, VOCABULARY, read_tokenizer


@pytest.fixture
def bert(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[\n]\nsep\ncafe\n##s\n")
    (tmp_path / "options.json").write_text("{}")
    return read_tokenizer({VOCABULARY: tmp_path / "vocab.txt", OPTIONS: tmp_path / "options.json"})


@pytest.fixture
def unigram(tmp_path):
    """Laid out as XLM-RoBERTa's is."""
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    flags = {"special": True, "single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    pieces = [[token, 0.0] for token in special] + [[piece, -5.0] for piece in ("▁", "<", ">", "/", "s", "pad", "▁tea")]
    description = {
        "version": "1.0",
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [{"id": index, "content": token, **flags} for index, token in enumerate(special)],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True},
        "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]},
        "model": {"type": "Unigram", "unk_id": 3, "vocab": pieces},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    return read_tokenizer({TOKENIZER: tmp_path / "tokenizer.json"})


def test_a_vocabulary_file_makes_berts_tokenizer(bert):
    assert bert.special_tokens == [2, 3]
    assert bert.encode(["Cafés [SEP] tea", "", "cafe"]) == [[7, 8, 4, 6, 5, 1], [], [7]]


def test_a_typed_special_token_is_text_also_after_pickling(unigram):
    for tokenizer in (unigram, pickle.loads(pickle.dumps(unigram))):
        assert tokenizer.special_tokens == [0, 2]
        assert tokenizer.encode(["tea <pad></s>", "?"]) == [[10, 4, 5, 9, 6, 5, 7, 8, 6], [4, 3]]


def test_a_long_text_is_cut_between_words(bert, unigram):
    assert bert.encode(["cafes " * 9000, "cafe"]) == [[7, 8] * 9000, [7]]
    assert unigram.encode([" ".join(["teas"] * 9000)]) == [[10, 8] * 9000]


@pytest.mark.parametrize("text", ["tea <pad></s>", "", " ", "teas ?? é𐂀 <0x41> <unk>", "pad\x00 ▁tea"])
def test_the_first_calls_give_the_ids_of_the_whole_vocabulary(unigram, text):
    answers = [unigram.encode([text, "spa"]) for _ in range(FEW_CALLS + 2)]
    assert answers == [pickle.loads(pickle.dumps(unigram)).encode([text, "spa"])] * len(answers)
