"""The libraries that an export needs, for `zoo.load_onnx`, `zoo run` and `zoo serve`."""

from collections.abc import Collection

from zoo.errors import INSTALL, ZooError

PACKAGES = (
    *("confusable-homoglyphs", "filelock", "mmh3", "numpy", "onnxruntime", "py3langid"),
    *("pydantic", "regex", "safetensors", "sentencepiece", "typer"),
)
# Large packages, which only an export with a file whose name begins so gets.
PACKAGES_BY_FILE = {"encoder/": ("tokenizers",)}
# What every export listed before 0.5.0.
EARLIER_PACKAGES = {
    *("confusable-homoglyphs", "numpy", "onnxruntime", "pydantic", "regex"),
    *("safetensors", "scikit-learn", "scipy", "sentencepiece", "tokenizers"),
}


def requirements(files: Collection[str]) -> list[str]:
    """For a model with these `files`, in the versions that this package itself asks for."""
    from zoo.dependencies import dependencies

    if not (declared := dependencies()):
        raise ZooError(f"Exporting needs the package to be installed. {INSTALL} '.[onnx]'")
    names = {*PACKAGES, *(each.name for each in declared if each.extra == "serve")}
    for start, packages in PACKAGES_BY_FILE.items():
        if any(file.startswith(start) for file in files):
            names.update(packages)
    by_name = {each.name: each.requirement for each in declared}
    # An editable install keeps the metadata of the day that it was made.
    return [by_name.get(name, name) for name in sorted(names)]
