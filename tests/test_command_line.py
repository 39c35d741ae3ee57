import json

import pytest
from helpers import python

import zoo


def test_list_shows_licences_and_filters(cli):
    lines = cli("list").out.splitlines()
    assert {line.split()[0]: line.split()[5] for line in lines[1:]}["malay2vec"] == "cc-by-nc-4.0"
    found = json.loads(cli("list", "--task", "language-model", "--language", "MS", "--json").out)
    assert [model["name"] for model in found] == ["awd-lstm-ms"]
    assert zoo.list_models(language="xx") == []


def test_list_imports_nothing_heavy():
    code = "import sys, zoo.cli; zoo.list_models(); print(*(name for name in sys.argv[1:] if name in sys.modules))"
    assert python(code, "torch", "numpy", "gensim", "pydantic", "huggingface_hub") == ""


def test_info_gives_the_cards_figures(cli):
    recorded = zoo.info("awd-lstm-ms").metrics["ntrex/bits_per_byte"]
    assert ["ntrex/bits_per_byte", f"{recorded:.4f}"] in map(str.split, cli("info", "awd-lstm-ms").out.splitlines())


def test_the_bundled_models_reach_their_targets():
    assert zoo.info("awd-lstm-ms").metrics["ntrex/bits_per_byte"] <= 1.75
    assert zoo.info("malay2vec").metrics["synonyms/hit@10"] >= 0.58


def test_run_prints_the_prompt_and_its_continuation(cli):
    expected = "Saya" + zoo.load("awd-lstm-ms").generate("Saya", 9, seed=1)
    assert cli("run", "awd-lstm-ms", "Saya", "--max-tokens", 9, "--seed", 1).out == expected + "\n"
    assert cli("run", "malay2vec", "2021").out == "2021: (not in the vocabulary)\n"
    assert cli("run", "malay2vec", "dimakannya").out.startswith("dimakannya: dimakan ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "awd-lsmt-ms", "Saya"], "Did you mean 'awd-lstm-ms'?"),
        (["run", "malay2vec", "nasi", "--seed", "1"], "no option 'seed'"),
        (["run", "malay2vec", "--input", "absent.csv"], "absent.csv does not exist"),
        (["run", "malay2vec"], "no text"),
        (["evaluate", "awd-lstm-ms", "absent.txt"], "absent.txt does not exist"),
        (["train", "tiny-language-model", "--set", "epochs"], "key=value"),
        (["verify"], "or --all"),
        (["publish", "malay2vec", "no-owner"], "OWNER/REPO"),
    ],
)
def test_an_expected_failure_is_one_message(cli, arguments, message):
    status, out, err = cli(*arguments)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert message in err


def test_lr_find_reports_a_gpu_fault_as_training_does(cli, monkeypatch, tmp_path):
    import torch

    from zoo.training.next_token import NextToken

    def fail(*arguments, **options):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    monkeypatch.setattr(NextToken, "__init__", fail)
    finding = cli("lr-find", "tiny-language-model", "--out", tmp_path / "plot.png")
    training = cli("train", "tiny-language-model", "--out", tmp_path / "run")
    assert (finding.status, training.status) == (1, 1)
    assert finding.err.splitlines()[-1] == training.err.splitlines()[-1]
    assert "memory" in finding.err
