"""What holds for every family and every bundled model."""

import re
import shutil
import tomllib
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import zoo
from zoo import ZooError
from zoo.artifacts import cards, catalogue
from zoo.artifacts.migration import migrate_settings
from zoo.data.fetch import fetch
from zoo.hub.download import open_folder
from zoo.registry import REGISTRY
from zoo.texts import MAX_CHARACTERS
from zoo.workflows.bundle import checkout_card
from zoo.workflows.load import config_of, resolve
from zoo.workflows.recipes import build_recipe, read_recipe, recipe_names

# A row's tiny recipe is named after its family or its architecture.
ROW_NAMES = dict.fromkeys(name.replace("_", "-") for row in REGISTRY for name in (row.family, row.architecture) if name)
TINY = [name for name in ROW_NAMES if f"tiny-{name}" in recipe_names()]
BUNDLED = [model.name for model in zoo.list_models()]
READ_LONG_TEXT = {"awd-lstm-ms", "awd-lstm-en", "awd-lstm-de"}
WORDS = ["Ibu", "nasi.", "She", "told", "Ben", "his", "idiot", "“", "\n"]
TEXTS = [
    "Ibu memasak nasi.",
    "",
    "   ",
    "kanak-kanak",
    "بهاس ملايو 马来语 🙂",
    "Guru membaca buku di sekolah. " * 40,
    "a\nb\x00",
]


@pytest.fixture(params=TINY + BUNDLED)
def reference(request, tiny, downloaded):
    return tiny(request.param) if request.param in TINY else downloaded(request.param).manifest.name


def test_every_row_of_the_registry_is_tested_here():
    tested = [read_recipe(name).model_type for name in (*(f"tiny-{name}" for name in TINY), *BUNDLED)]
    assert [row.config for row in REGISTRY if row not in tested] == [], "add a recipes/tiny-NAME.toml"


def best_order_probability(model, texts):
    found = model.n_best(texts, 1)
    return found[0].probability if isinstance(texts, str) else np.array([each[0].probability for each in found])


def cluster_digest(model, texts):
    def digest(clusters):
        return float(zlib.crc32(repr(clusters).encode()) % 1000)

    found = model.resolve(texts)
    return digest(found) if isinstance(texts, str) else np.array(list(map(digest, found)))


# Loading a model costs more than most tests of it.
@lru_cache(2)
def numeric_methods(reference):
    model = zoo.load(reference)
    return {
        "language-model": lambda: [model.log_prob, model.perplexity, model.embed],
        "word-vectors": lambda: [partial(zoo.sentence_vectors, model)],
        "encoder": lambda: [model.embed],
        "classifier": lambda: [model.predict_proba],
        "reorder": lambda: [partial(best_order_probability, model)],
        "coreference": lambda: [partial(cluster_digest, model)],
    }[zoo.info(reference).task]()


def test_the_same_answer_alone_in_any_batch_and_from_threads(reference):
    # A reorderer takes one sentence, and the large encoders would spend most of the suite's time on the long text.
    brief = zoo.info(reference).task == "reorder" or zoo.info(reference).parameters > 2 * 10**7
    # So would a dozen language models that differ only in their text.
    brief |= reference in BUNDLED and zoo.info(reference).task == "language-model" and reference not in READ_LONG_TEXT
    texts = [text[:200] for text in TEXTS] if brief else TEXTS
    for method in numeric_methods(reference):
        alone = np.array([method(text) for text in texts])
        assert np.isfinite(alone).all()
        close = partial(np.testing.assert_allclose, atol=1e-4, rtol=2e-6)
        close(method(texts), alone)
        close(method(iter(texts[::-1] * 11))[: len(texts)], alone[::-1])
        with ThreadPoolExecutor(4) as pool:
            close(list(pool.map(method, texts)), alone)
        assert method([]).shape == (0, *alone.shape[1:])


@pytest.mark.parametrize("bad", [None, 7, b"bytes", ["fine", None], {"text": "x"}, "\ud800"], ids=repr)
def test_what_is_not_text_is_refused(tiny, bad):
    for name in TINY:
        for method in numeric_methods(tiny(name)):
            with pytest.raises(ZooError):
                method(bad)


@settings(max_examples=6, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(texts=st.lists(st.lists(st.sampled_from(WORDS) | st.text(max_size=6), max_size=12).map(" ".join), min_size=2))
def test_any_batch_gives_the_single_answers(reference, texts):
    method = numeric_methods(reference)[0]
    np.testing.assert_allclose(method(texts), list(map(method, texts)), atol=1e-4, rtol=2e-6)


@pytest.mark.parametrize("name", TINY)
def test_too_long_a_text_is_refused(tiny, name):
    with pytest.raises(ZooError, match="the limit is 10,000,000"):
        numeric_methods(tiny(name))[0]("a" * (MAX_CHARACTERS + 1))


def test_an_artifact_is_relocatable_and_holds_only_data(reference, tmp_path):
    moved = shutil.move(zoo.download(reference, tmp_path / "copy"), tmp_path / "moved é")
    assert {path.suffix for path in moved.rglob("*.*")} <= {
        ".txt",
        ".json",
        ".safetensors",
        ".toml",
        ".model",
        ".md",
        ".png",
    }
    assert zoo.info(moved) == zoo.info(reference)
    np.testing.assert_array_equal(numeric_methods(moved)[0](TEXTS[0]), numeric_methods(reference)[0](TEXTS[0]))


def test_the_saved_recipe_is_the_one_that_ran(reference):
    artifact = resolve(reference)
    saved = build_recipe(migrate_settings(tomllib.loads(artifact.path("recipe.toml").read_text())), {}, "saved")
    assert saved.identity() == artifact.manifest.settings


def test_the_example_on_the_card_runs(reference, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", cards.render(resolve(reference), str(reference)), re.DOTALL)
    capsys.readouterr()
    exec(example, {})
    assert capsys.readouterr().out.strip()


def test_run_answers_each_text(reference, cli):
    outcome = cli("run", reference, "nasi", "", "马来语", "--json")
    assert (outcome.status, len(outcome.out.splitlines())) == (0, 3)


def test_an_unknown_option_is_refused(reference):
    with pytest.raises(ZooError, match="no option 'colour'"):
        zoo.load(reference, colour="red")


@pytest.mark.parametrize("name", TINY)
@pytest.mark.parametrize("quick", [False, True])
def test_a_fresh_artifact_verifies(tiny, name, quick):
    verification = zoo.verify(tiny(name), quick=quick)
    assert verification.checks
    assert verification.passed


@pytest.mark.parametrize("name", BUNDLED)
def test_the_cards_are_not_stale(downloaded, name):
    artifact = downloaded(name)
    path, text = checkout_card(artifact)
    assert path.read_text() == text
    assert (artifact.folder / "README.md").read_text() == cards.render(artifact, name)


def described(item):
    name, evaluation = item
    source = evaluation.data
    pinned = source and (source if source.sha256 or not source.path else fetch(source).source).portable()
    return name, evaluation.kind, evaluation.title, evaluation.source, pinned


@pytest.mark.parametrize("name", BUNDLED)
def test_bundled_weights_come_from_the_recipe_of_their_name(name):
    artifact, recipe = open_folder(catalogue.FOLDER / name), read_recipe(name)
    ran, results = config_of(artifact), artifact.results()
    data = {key: fetch(source).source if source.path else source for key, source in recipe.data.items()}
    written = recipe.model_copy(update={"data": {key: source.portable() for key, source in data.items()}})
    assert written.identity() == ran.identity()
    # The order of the sources decides which copy of a paragraph is kept.
    assert list(written.data) == list(ran.data)
    assert recipe.card == results.card, f"renew it: zoo bundle zoo/pretrained/{name}"
    assert list(map(described, recipe.evaluations.items())) == list(map(described, results.evaluations.items()))


def test_the_package_keeps_to_its_size_budget():
    budgets = {"awd-lstm-ms": 8, "malay2vec": 10, "toxicity-multilingual": 6, "reorder-en": 16, "coref-en": 6}
    sizes = {name: sum(path.stat().st_size for path in (catalogue.FOLDER / name).iterdir()) / 1e6 for name in BUNDLED}
    assert {name: size for name, size in sizes.items() if size > budgets.get(name, 7)} == {}
    assert sum(sizes.values()) <= 120
