"""Users' text stays text on a card, and an owner's edits are never lost or bypassed."""

import re
import shutil

import pytest
from helpers import ROOT, edit_json
from markdown_it import MarkdownIt

import zoo
from zoo import ZooError
from zoo.artifacts import cards
from zoo.artifacts.card_edits import Shown, is_edited, left_in_manifest
from zoo.artifacts.hyperparameters import main_hyperparameters
from zoo.workflows.load import resolve

NAME, SECRET = "team/model", "Made for Kestrel Bank."


def train(folder, version="1.0.0"):
    return zoo.train("tiny-word-vectors", folder, set={"version": version, "card.summary": SECRET})


def remove(card, text):
    assert text in card.read_text()
    card.write_text(card.read_text().replace(text, ""))
    return card.read_bytes()


@pytest.mark.parametrize(
    "label",
    ["<b>loud</b>", "[a](b) *c* `d` e|f", "see https://example.org/a_b_", "`www.example.org`", "me@example.org"],
)
def test_a_label_is_shown_as_it_is_and_is_no_link(label):
    cell = next(token for token in MarkdownIt().enable("table").parse(cards.table([label], [])) if token.children)
    assert "".join(token.content for token in cell.children) == label
    assert {token.type for token in cell.children} <= {"text", "code_inline"}
    assert not [token for token in cell.children if token.type == "text" and "example" in token.content]


def test_escape_codes_do_not_reach_a_card(vectors):
    def change(results):
        results["tables"] = [{"title": "\x1b[31m", "columns": ["\x07"], "rows": [["\u202eab"]]}]
        results["card"]["summary"] = results["evaluations"]["groups"]["title"] = "\x1b]0;x"

    edit_json(vectors / "results.json", change)
    assert not re.search("[\x1b\x07\u202e]", cards.render(resolve(vectors)))


def test_an_unedited_card_is_known_whatever_its_layout_and_line_endings(vectors):
    text = cards.with_checksum("# Another layout\n\nWords.")
    (vectors / "README.md").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert not is_edited(resolve(vectors))
    for edited in (text + "More.", text.replace("Words.", "Words!"), ""):
        (vectors / "README.md").write_text(edited)
        assert is_edited(resolve(vectors))


@pytest.mark.parametrize("name", ["classifier", "reorder", "coref"])
def test_a_card_from_before_checksums_is_known(name, tmp_path):
    """The cards in `first-cards` were rendered by release 0.4."""
    folder = shutil.copytree(ROOT / "tests/saved/format-1" / name, tmp_path / name)
    card = shutil.copy(ROOT / f"tests/first-cards/{name}.md", folder / "README.md")
    assert not is_edited(resolve(folder))
    remove(card, "## Use")
    assert is_edited(resolve(folder))
    assert not left_in_manifest(resolve(folder), Shown(card.read_text(encoding="utf-8")))


def test_a_card_leads_with_use_headline_metrics_and_limits():
    card = cards.render(resolve("toxicity-en"))
    headings = ["Use", "Metrics", "Limits", "Training", "Data and credit", "Citations", "Detailed results"]
    sections = re.split(r"^## (.*)$", card, flags=re.MULTILINE)
    assert sections[1::2] == headings
    assert sections[4].count("| auc |") == 5 and "| f1 |" not in sections[4]
    assert "| f1 |" in sections[-1]


def test_a_card_shows_only_hyperparameters_that_have_an_effect():
    assert main_hyperparameters(resolve("coref-rules").manifest) == {"": {"method": "rules", "rule": "exact"}}
    shown = main_hyperparameters(resolve("toxicity-en").manifest)
    assert (shown["model"]["lstm_width"], shown["training"]["muon_learning_rate"]) == (96, 0.006)
    assert "capsule_width" not in shown["model"]


def test_a_card_cites_the_method_and_what_its_recipe_adds():
    citations = cards.render(resolve("awd-lstm-de")).partition("## Citations")[2]
    assert "Merity" in citations and "NTREX-128" in citations


def test_an_edited_card_survives_training_again_and_copying(tmp_path, capsys):
    edited = remove(train(tmp_path / "run") / "README.md", SECRET)
    assert (train(tmp_path / "run") / "README.md").read_bytes() == edited
    assert "was edited, so it is kept" in capsys.readouterr().err
    copy = zoo.download(tmp_path / "run", tmp_path / "copy")
    assert (copy / "README.md").read_bytes() == edited
    edited = remove(copy / "README.md", "## Use")
    with pytest.raises(ZooError, match="not empty"):
        zoo.download(tmp_path / "run", copy)
    assert (copy / "README.md").read_bytes() == edited


def test_what_was_taken_off_a_card_is_not_published(hub, tmp_path):
    edited = remove(train(tmp_path / "run") / "README.md", " for Kestrel Bank")
    zoo.publish(tmp_path / "run", NAME)
    assert hub.repositories[NAME].files["README.md"] == edited
    assert not [content for content in hub.repositories[NAME].files.values() if b"Kestrel" in content]
    assert zoo.verify(NAME).passed

    remove(tmp_path / "run/README.md", "tiny-sentences.txt")
    assert "manifest.json as part of the model: 'tiny-sentences.txt'" in " ".join(
        zoo.publish(tmp_path / "run", NAME).notes
    )
    with pytest.raises(ZooError, match="was edited"):
        zoo.publish(train(tmp_path / "next", "2.0.0"), NAME)


def test_a_card_that_was_only_added_to_keeps_all_results(hub, vectors):
    (vectors / "README.md").write_text((vectors / "README.md").read_text() + "\nAsk us anything.\n")
    assert len(zoo.publish(vectors, NAME).notes) == 1
    assert hub.repositories[NAME].files["results.json"] == (vectors / "results.json").read_bytes()


def test_a_card_edited_on_the_hub_is_kept(hub, tmp_path):
    zoo.publish(train(tmp_path / "run"), NAME)
    repository = hub.repositories[NAME]
    head = repository.commit(repository.files | {"README.md": repository.files["README.md"].replace(b"Kestrel", b"a")})
    assert "so it is kept" in zoo.publish(tmp_path / "run", NAME).notes[0]
    remove(tmp_path / "run/README.md", "## Use")
    for folder in (tmp_path / "run", train(tmp_path / "next", "2.0.0")):
        with pytest.raises(ZooError, match="was edited, and publishing would replace it"):
            zoo.publish(folder, NAME)
    assert repository.head == head

    repository.commit({name: content for name, content in repository.files.items() if name != "README.md"})
    assert "README.md" in zoo.publish(tmp_path / "next", NAME).uploaded
