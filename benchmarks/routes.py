"""Every route to a classifier, on SIB-200's topics and SmSA's sentiment: python -m benchmarks.routes [RUN...]

A run is named ROUTE/SET/SEED, as in minilm/ms/0, and may have wildcards. With none, every run that is not yet in the
record is made, which takes hours on a CPU. The record is saved after each run, and its summary is printed at the end.
"""

import fnmatch
import json
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

import zoo
from benchmarks.finetuning import SIB, Rows, rows_of
from zoo.cli.common import print_table
from zoo.data.writing import write_table
from zoo.families.classifier.probe.reuse import reusing_encoders
from zoo.hub.download import open_folder
from zoo.source import Source

RECORD = Path(__file__).parent / "records" / "routes.json"
PARENTS = {
    "minilm": "encoder-multilingual",
    "labse": "sentence-transformers/LaBSE@836121a0533e5664b21c7aacc5d22951f2b8b25b",
    "awd-lstm": "awd-lstm-{language}",
}
# Each language's folder, and the digests of its training and test files.
TOPICS = {
    "ms": (
        "zsm_Latn",
        "e27a8cad138c0753f22b355ac09e787e13c2875a69d88cfd7e9bea5bad1a2d9f",
        "44cf582edf713ddd13a7e0953619e37fd3ca4b23d5ef3d70c9ddf7249b4a6164",
    ),
    "ar": (
        "arb_Arab",
        "2daca4520afcc480de58673348cbae3cb180b79eca58e9409a16059f25b12961",
        "6ee8321b157e9c27e8ad38157ba5e88d085f8449d4a469149a6e1dafb2d26384",
    ),
    "de": (
        "deu_Latn",
        "2c336ae7b65365a2e5c139fdf768c7f229b2faf76678cf0c450d563eecc93a2b",
        "c7709a01e81725fd929145787fec51426e3c76be4125b2113b0dfecde9da4b39",
    ),
    "en": (
        "eng_Latn",
        "056c2989673d0724cb27edb0d9ee5c6305b2548c17f9fd8f2092f40c98ac0156",
        "fd7012f846f5a8caead1e7419023d64a28351893f3d9c7ebcde4c5481ca5d326",
    ),
    "es": (
        "spa_Latn",
        "274f9381c0e6cd8eebbe6dc66e04e8fe81866f565435b92204d212c13a6f5bd5",
        "971fbbf0ed5e2f4d10953264c9d5ef05d854b654014d3a10b98f50a12443ea41",
    ),
    "id": (
        "ind_Latn",
        "c6406d1ade3acce6a8bb6640b111a016c1ed72864adb464c736fdb9e9c84786d",
        "b74f0ef860af5a0e322cd10099fb2a83abfaaf61c6ca6da5628e396d791d60c5",
    ),
    "ko": (
        "kor_Hang",
        "22daffa05f1f74ce0580fc6e62ab20c69f29f768832fc975a8211d1cc158d71d",
        "3effe5191e024624b64a05e493f7010e29aec099d279877f2cfced890d3ccb8d",
    ),
    "sk": (
        "slk_Latn",
        "e7801990a647dd52eb3b2cfaa83c97824607b2158e0cdb930416f69ddf975646",
        "fd3dffd13787b1d3d89923e1a108430e5f3a3a4714429b541d40a5f7ffe5e723",
    ),
    "th": (
        "tha_Thai",
        "632daf37bbb370f1442c6116090ffd5b998f1409c8ca5ce037cde39b253c4771",
        "ddf607a911ff853493bc60aef658cbd2bcfef60e90add7af02a207400d092c08",
    ),
    "vi": (
        "vie_Latn",
        "d0938c13c6d44d3c2161c591704b6bcc3debf988becd7b59f8d6fa77619f727c",
        "1de363037ff166e60f18f002555ef247cd2c80cc90fadc87c0c2ccb6612f42cc",
    ),
    "zh": (
        "zho_Hans",
        "76e5b0b6a3e8f8249d0574b8574b00a7cf625f00d0ac681cfe2db43dffcc3000",
        "0c8771f4f51e6097f5cf4086b5532edfdee5f374c58c441574c0925f55e07f47",
    ),
    "ta": (
        "tam_Taml",
        "6a5cab97e681ece6d5995865ef54a2760f8159141ad23bb377e55d602f4eea16",
        "2a73b9ebaa88f7e03577cda2cf95c95f1850043a9fd78ab61f0f7240cd108a80",
    ),
    "ml": (
        "mal_Mlym",
        "28eef6d600653a93fac208906f1748f1a5d0f1b99891438c29240fe4eff0566b",
        "9c3f7978ab647ff8e2a2c0e05c3b19c633c32f8d77d9ea7e59c0eb4134be6f63",
    ),
    "mt": (
        "mlt_Latn",
        "64183a086aa726224c8ff327005bc0839e8df3b160c0edb93c8f7f2f689b1e41",
        "f8da846b188168f5f17d55d7b175d941ced92712fee28878a9679e2f58e8c822",
    ),
}
SMSA = {"github": "IndoNLP/indonlu", "commit": "ce728f6926a36174b9923dfe49d6a6839b6e9bb7", "header": ["text", "label"]}
SMSA_DIGESTS = (
    "50f38ceed9b31521bf1581e126620532cc9b790712938159a2cdcf6906977a9b",
    "4e8016daa8e4e1b193f2a28a79d3a7804dd4e3f926a3ab7e8a64264f5f416a6f",
)
SMSA_ROWS, TIMED_ROWS = 500, 100
# The other runs encode each text only once, so their times would mislead.
TIMED_RUNS = "minilm/ms/0", "minilm/smsa/0", "labse/ta/0", "awd-lstm/ms/0"
RUNS = [
    *(f"minilm/{name}/0" for name in (*TOPICS, "smsa")),
    *(f"minilm/{name}/{seed}" for name in ("smsa", "ms") for seed in (1, 2)),
    *(f"labse/{language}/0" for language in ("ta", "ml", "mt")),
    *(f"awd-lstm/{language}/0" for language in TOPICS),
]


def data(name: str, seed: int) -> tuple[Rows, Rows]:
    """The training and test rows. For SmSA, the seed also draws the training rows."""
    if name in TOPICS:
        folder, *digests = TOPICS[name]
        place, pattern = SIB, f"data/annotated/{folder}/{{}}.tsv"
    else:
        place, pattern, digests = SMSA, "dataset/smsa_doc-sentiment-prosa/{}_preprocess.tsv", SMSA_DIGESTS
    training, test = (
        rows_of(Source(**place, files=pattern.format(split), sha256=digest))
        for split, digest in zip(("train", "test"), digests, strict=True)
    )
    if name not in TOPICS:
        labels = [label for _, label in training]
        training = train_test_split(training, train_size=SMSA_ROWS, stratify=labels, random_state=seed)[0]
    return training, test


def measure(run: str) -> dict[str, object]:
    route, name, seed = run.split("/")
    training, test = data(name, int(seed))
    metric = "accuracy" if name in TOPICS else "macro_f1"
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "training.jsonl"), Path(folder, "test.jsonl")
        for path, rows in zip(paths, (training, test), strict=True):
            write_table(path, ["text", "label"], rows)
        parent, seeds = PARENTS[route].format(language=name), {"seed": int(seed), "split.seed": int(seed)}
        start = time.process_time()
        with nullcontext() if run in TIMED_RUNS else reusing_encoders("cpu"):
            out = zoo.finetune(parent, paths[0], Path(folder, "model"), test=paths[1], set=seeds, device="cpu")
        seconds, artifact = time.process_time() - start, open_folder(out)
        results, manifest = artifact.results(), artifact.manifest
        found = {
            "score": next(each.value for each in results.metrics if each.name == metric),
            **{study.system: study.value for study in results.studies if study.name == metric},
            "own MB": round(sum(file.size for file in manifest.files.values()) / 1e6, 1),
            "all MB": round(manifest.size / 1e6, 1),
            "tuned": manifest.learned.get("tuned", True),
            "licence": manifest.license,
        }
        if run in TIMED_RUNS:
            model = zoo.load(out, "cpu")
            # Other texts go first, since the first call finishes loading.
            model.predict([text for text, _ in test[TIMED_ROWS:]][: TIMED_ROWS // 2])
            start = time.process_time()
            model.predict([text for text, _ in test[:TIMED_ROWS]])
            speed = round(TIMED_ROWS / (time.process_time() - start))
            found |= {"texts per CPU second": speed, "CPU seconds to train": round(seconds)}
    return found


def summarize(record: dict[str, dict[str, float]]) -> None:
    columns = list(dict.fromkeys(key for found in record.values() for key in found))
    print_table(["run", *columns], ([run, *(found.get(key, "") for key in columns)] for run, found in record.items()))
    groups = {
        "SIB-200 Malay": [f"minilm/ms/{seed}" for seed in range(3)],
        "SIB-200, every language": [f"minilm/{language}/0" for language in TOPICS],
        "SmSA": [f"minilm/smsa/{seed}" for seed in range(3)],
    }
    systems, rows = ["score", "encoder with logistic regression", "TF-IDF"], []
    for title, runs in groups.items():
        if made := [record[run] for run in runs if run in record]:
            rows.append([title, len(made), *(np.mean([found[key] for found in made]) for key in systems)])
    print()
    print_table(["means from encoder-multilingual", "runs", *systems], rows)


def main(patterns: list[str]) -> None:
    record = json.loads(RECORD.read_bytes()) if RECORD.is_file() else {}
    named = [run for pattern in patterns for run in fnmatch.filter(RUNS, pattern)]
    for run in named if patterns else [run for run in RUNS if run not in record]:
        record[run] = measure(run)
        RECORD.write_text(json.dumps({run: record[run] for run in RUNS if run in record}, indent=2) + "\n")
    summarize(record)


if __name__ == "__main__":
    main(sys.argv[1:])
