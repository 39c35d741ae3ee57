"""What earlier releases saved, brought up to date in memory. Files and digests never change.

A new run records every setting, so one that is missing marks an older model. Each step gives it the value under which
the model answers as it did. Steps leave newer models alone, and anything malformed to the checks that follow.
"""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from zoo.source import WORD_CLASS

Values = dict[str, Any]
Array = TypeVar("Array")
# Short rows were once padded unasked. This file, which toxicity-en 1.0.0 learned from, has some.
PADDED_DIGEST = "ed52397aa3a17b73c21fb91388bd338646c8e6183e515087834bdf924e045449"

# The classifier architectures that releases before 0.5 had.
FIRST_ARCHITECTURES = (None, "ulmfit", "recurrent", "encoder", "hub")

# Settings that earlier releases did not record. A run that began without them must still resume.
LATER_SETTINGS = {"marks_in_words", "legacy_splitting", "min_rows", "addresses", "codes", "emoji", "unknown_names"}
LATER_SETTINGS |= {"clustering", "name_swaps", "rescorer_width", "mention_lstm_width"}

# Weight keys that were renamed: a pattern and its replacement, applied in this order to the keys of every model.
# So a pattern must match no key that any network has today.
RENAMED_WEIGHTS: dict[str, str] = {
    # Reorderers
    r"^features\.(?=\d$|parametrizations\.)": "feature_embeddings.",
    r"^in_bag\.": "bag_proj.",
    r"^placed\.": "step_proj.",
    r"\.asking\.": ".qkv_proj.",
    r"\.answering\.": ".out_proj.",
    r"\.widening\.": ".up_proj.",
    r"\.narrowing\.": ".down_proj.",
    r"^guide\.": "attention_bias.",
    r"^weigher\.word\.": "weigher.word_proj.",
    r"^weigher\.rarity\.": "weigher.rank_proj.",
    r"^weigher\.choice\.": "weigher.candidate.",
    r"^weigher\.verdict\.": "weigher.output.",
    r"^weigher\.matcher\.linking\.": "weigher.matcher.link_proj.",
    r"^weigher\.matcher\.edges\.": "weigher.matcher.boundary_proj.",
    r"^weigher\.matcher\.clues\.": "weigher.matcher.feature_proj.",
    r"^weigher\.": "ngram_scorer.",
    # The neural coreference ranker.
    r"^reading\.": "input_proj.",
    r"^detecting\.": "span_hidden.",
    r"^edges\.": "span_boundaries.",
    r"^inside\.": "span_inside.",
    r"^as_later\.": "anaphor_proj.",
    r"^as_earlier\.": "antecedent_proj.",
    r"^likeness\.": "similarity_proj.",
    r"^novelty\.": "new_entity.",
    r"^sizes$": "span_width_bias",
}


def migrate_weights(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The same arrays under the keys that today's networks give them."""
    migrated = {}
    for key, array in arrays.items():
        for pattern, replacement in RENAMED_WEIGHTS.items():
            key = re.sub(pattern, replacement, key)
        migrated[key] = array
    return migrated


def migrate_manifest(values: Values) -> Values:
    """A manifest, or the settings.json of an export."""
    if not isinstance(values.get("settings"), dict):
        return values
    if values.get("family") == "classifier" and values["settings"].get("architecture") in FIRST_ARCHITECTURES:
        values = _with_defaults(values, "learned", legacy_labels=True)
        if values["settings"].get("architecture") in (None, "ulmfit"):
            values = _with_defaults(values, "learned", splitting={"ngrams": None, "vectors": None})
        elif _is_toxicity_model(values):
            values = _with_defaults(values, "learned", languages=values.get("languages"))
    return values | {"settings": migrate_settings(values["settings"])}


def _is_toxicity_model(values: Values) -> bool:
    """Whether an older classifier may refuse text outside its `languages`.

    A fine-tuned one recorded its parent's languages, not its rows'. An export did not require the identifier.
    """
    is_export = "model.onnx" in str(values.get("files"))
    return str(values.get("name")).startswith("toxicity-") and not values["settings"].get("parent") and not is_export


def migrate_settings(settings: Values) -> Values:
    """The resolved recipe of a saved model."""
    if settings.get("family") == "reorder":
        switches = dict.fromkeys(("gated", "first_values", "guided", "matching"), False)
        settings = _with_defaults(settings, "model", least_counts=[], **switches)
        settings = _with_defaults(settings, "training", anchoring=0.0, neighbour_loss=0.0)
        if (settings.get("name"), settings.get("version")) == ("reorder-en", "2.0.0"):
            # Its manifest is older than this setting, which its recipe has and its card was measured with.
            settings = _with_defaults(settings, "decoding", margin=2.0)
    if settings.get("family") == "coref":
        # Only the neural ranker reads these, so the others take the defaults.
        clustering = "links" if settings.get("method") == "neural" else "entities"
        settings = _with_defaults(settings, "model", clustering=clustering, rescorer_width=0, mention_lstm_width=0)
        settings = _with_defaults(settings, "training", name_swaps=0.0)
    if settings.get("family") == "word_vectors":
        settings = _with_defaults(settings, "vocabulary", legacy_splitting=True)
    if settings.get("family") == "classifier" and settings.get("architecture") in (None, "ulmfit", "recurrent"):
        settings = {"min_rows": 1} | settings
        settings = _with_defaults(settings, "cleaning", addresses=False, codes=False, emoji=False, unknown_names=False)
    if isinstance(sources := settings.get("data"), dict):
        settings = settings | {"data": {name: _migrate_source(source) for name, source in sources.items()}}
    return settings


def without_later_settings(settings: Values) -> Values:
    """A resolved recipe as an earlier release recorded it."""
    kept = {key: value for key, value in settings.items() if key not in LATER_SETTINGS}
    return {key: without_later_settings(value) if isinstance(value, dict) else value for key, value in kept.items()}


def migrate_results(values: Any) -> Any:
    """The content of results.json."""
    if not isinstance(values, dict) or not isinstance(values.get("evaluations"), dict):
        return values
    evaluations = dict(values["evaluations"])
    for name, evaluation in evaluations.items():
        if isinstance(evaluation, dict) and "data" in evaluation:
            evaluations[name] = evaluation | {"data": _migrate_source(evaluation["data"])}
    return values | {"evaluations": evaluations}


def _migrate_source(source: Any) -> Any:
    """Patterns once ended a word at a combining mark. A source that never asks what a word is reads the same."""
    if not isinstance(source, dict):
        return source
    if source.get("sha256") == PADDED_DIGEST and "marks_in_words" not in source:
        source = {"pad_rows": True} | source
    patterns = str([source.get(key) for key in ("drop_lines", "replace", "require", "where")])
    return {"marks_in_words": not (source.get("unwrap") or WORD_CLASS.search(patterns))} | source


def _with_defaults(values: Values, name: str, **defaults: object) -> Values:
    """`values` with `defaults` for whatever its section `name` lacks."""
    section = values.get(name)
    return values | {name: defaults | section} if isinstance(section, dict) else values
