"""Artifacts saved by earlier releases open and answer as they did. Add a folder for a new format; never remake one."""

import json

import pytest
from helpers import ROOT

import zoo
from zoo.store.manifest import FORMAT

TEXT = "Ibu memasak nasi di dapur."
ANSWERS = {
    "language-model": lambda model: model.log_prob(TEXT),
    "word-vectors": lambda model: model.similarity("nasi", "ikan"),
    "classifier": lambda model: model.predict(TEXT).scores,
    "recurrent": lambda model: model.predict(TEXT).scores,
    **dict.fromkeys(["reorder", "reorder-counts", "reorder-matching"], lambda model: dict(model.n_best(TEXT, 3))),
    "coref": lambda model: [cluster[-1].start for cluster in model.resolve("Mira met Omar. She gave him a kite.")],
}


@pytest.mark.parametrize("name", ANSWERS)
@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_saved_artifact_answers_and_verifies_as_it_did(number, name):
    folder = ROOT / "tests" / "saved" / f"format-{number}"
    expected = json.loads((folder / "outputs.json").read_text())[name]
    assert ANSWERS[name](zoo.load(folder / name, "cpu")) == pytest.approx(expected, abs=1e-4)
    assert zoo.verify(folder / name).passed
