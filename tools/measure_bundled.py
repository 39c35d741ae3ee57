"""Measure a bundled model on its recipe's evaluations, and renew its card: python -m tools.measure_bundled NAME

Evaluations are outside a model's identity, so its weights, manifest and version stay as they are.
With --force it is measured even if no evaluation has changed.
"""

import sys

from zoo.artifacts import catalogue
from zoo.hub.download import open_folder
from zoo.workflows.bundle import bundle
from zoo.workflows.evaluate import Evaluator
from zoo.workflows.measure import describe_again
from zoo.workflows.recipes import read_recipe

if __name__ == "__main__":
    force = "--force" in sys.argv
    for name in (argument for argument in sys.argv[1:] if argument != "--force"):
        recipe, folder = read_recipe(name), catalogue.FOLDER / name
        describe_again(recipe, Evaluator(recipe, recipe.evaluations), open_folder(folder), "cpu", force)
        bundle(folder)
