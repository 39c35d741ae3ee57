"""The package as users get it: installed outside the checkout, with no network."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, git, python

CHECK = """
import sys, zoo
from zoo.workflows.recipes import read_recipe
assert zoo.__file__.startswith(sys.argv[1]), zoo.__file__
assert zoo.load("awd-lstm-ms").generate("Saya", 5, seed=0).strip()
assert zoo.load("malay2vec").most_similar("sekolah")
assert read_recipe("malay2vec").data["synonyms"].path.startswith(sys.argv[1])
print(zoo.info(zoo.train("tiny-word-vectors")).name)
"""


def pip(*arguments):
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *offline], check=True)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_has_its_models_and_recipes(tmp_path, way):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "zoo", source / "zoo")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if way == "wheel":
        pip("wheel", source, "--wheel-dir", tmp_path)
        pip("install", *tmp_path.glob("*.whl"), "--target", site)
    else:
        git(source)
        pip("install", f"git+{source.as_uri()}", "--target", site)
    shutil.rmtree(source)
    assert (site / "zoo" / "py.typed").exists()
    assert (
        "License-Expression: MIT AND CC-BY-NC-4.0 AND CC-BY-SA-4.0"
        in next(site.glob("*.dist-info/METADATA")).read_text()
    )
    assert python(CHECK, site, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}) == "tiny-word-vectors"
