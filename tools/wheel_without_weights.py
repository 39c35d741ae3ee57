"""Build a wheel that has the catalogue but no models, into dist/without-weights/. Its models load from the Hub."""

import argparse
import json
import sys
import tomllib
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--for-exports", action="store_true", help="it will run ONNX exports, so publish nothing first")
    for_exports = parser.parse_args().for_exports
    entries = json.loads((ROOT / "zoo/pretrained/catalogue.json").read_bytes())
    newest = {entry["info"]["name"]: entry for entry in entries}
    unpublished = [name for name, entry in newest.items() if not entry["commit"]]
    if unpublished and not for_exports:
        sys.exit(
            f"The catalogue has no Hub address for {', '.join(unpublished)}, so this wheel could not load them. "
            "First run: zoo publish --all OWNER --public. For a wheel that only runs ONNX exports, add --for-exports."
        )
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    project["tool"]["hatch"]["build"]["targets"]["wheel"]["exclude"] = ["/zoo/pretrained/*/"]
    # The other licences are those of the weights.
    project["project"]["license"] = "MIT"
    builder = WheelBuilder(str(ROOT), config=project)
    print(*builder.build(directory=str(ROOT / "dist/without-weights"), versions=["standard"]))


if __name__ == "__main__":
    main()
