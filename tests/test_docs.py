import re
import tomllib

import pytest
from helpers import ROOT

import zoo
from zoo.store.cards import number
from zoo.workflows.recipes import build_recipe


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


PAGES = ["README.md", "docs/using.md", "docs/toxicity.md", "docs/reordering.md", "docs/coreference.md"]


@pytest.mark.parametrize("code", [code for page in PAGES for code in blocks(page, "python")], ids=lambda _: "")
def test_an_example_runs(code, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out.strip()


def test_the_example_recipe_reads():
    assert build_recipe(tomllib.loads(blocks("docs/recipes.md", "toml")[0]), {}, "the docs").name == "my-model"


@pytest.mark.parametrize("model", zoo.list_models(), ids=lambda model: model.name)
def test_the_readme_has_each_models_headline_beside_its_baseline(downloaded, model):
    results = downloaded(model.name).results()
    (row,) = re.findall(rf"^\| \[`{model.name}`.*", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert number(results.metrics[0].value) in row
    assert all(number(study.value) in row for study in results.studies[:1])


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("cards/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
