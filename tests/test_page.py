"""The page of `zoo serve`, in Chromium, against a real server."""

import ast
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from helpers import ROOT
from playwright.sync_api import expect, sync_playwright
from test_server_support import running_server

import zoo
from zoo.artifacts import catalogue
from zoo.server.card_html import card_html

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
BUNDLED = "awd-lstm-ar", "awd-lstm-ms", "coref-rules", "malay2vec", "reorder-en", "toxicity-en"
EXPORT = ROOT / "tests/saved/format-1-more/classifier-onnx"
KEY = "a-key-for-the-page-tests"
# Everything that a shell, JSON, Python or HTML gives a meaning to.
AWKWARD = 'She said "it\'s $HOME" `id` \\n <b>&amp;</b>!\nThen she left the café \u2028\u202e 😀 قط'
HOSTILE_CARD = """---
license: mit
---
# Own card

<script>document.title = "ran"</script> <img src="picture.png" onerror="document.title = 'ran'">

[script](javascript:document.title='ran') [entity](java&#115;cript:1) [data](data:text/html,x) [route](health)
[site](https://example.org/"onclick="x) ![remote](https://example.org/training.png) ![local](health)

## main

| left | right |
| :-- | --: |
| <i>a</i> | 2 |
"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    # Leaving the block ends Playwright's event loop, which would be in the way of other modules' tests.
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def server(browser, tiny, tmp_path_factory):
    own = zoo.download(ROOT / "tests/saved/format-1/coref", tmp_path_factory.mktemp("page") / "own")
    (own / "README.md").write_text(HOSTILE_CARD)
    with running_server(*BUNDLED, own, tiny("encoder"), EXPORT) as running:
        yield running


@pytest.fixture(scope="module")
def tab(browser, server):
    permissions = ["clipboard-read", "clipboard-write"]
    return browser.new_page(base_url=server.url, permissions=permissions, reduced_motion="reduce")


@pytest.fixture
def page(tab, server):
    """Every test also checks that no script failed, and that the page kept to its security policy and its server."""
    faults = []

    def console(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def request(sent):
        if not sent.url.removeprefix("blob:").startswith("http://127.0.0.1:"):
            faults.append(sent.url)

    listeners = {"console": console, "request": request, "pageerror": lambda error: faults.append(error)}
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 820, "height": 600})
    if not tab.url.startswith(server.url + "/"):
        tab.goto("/")
        expect(tab.get_by_role("heading", level=1)).to_be_visible()
    yield tab
    tab.unroute_all()
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


def go(page, address):
    """Change the view as the browser's history does, which takes a tenth of the time of loading the page."""
    page.evaluate("to => { history.pushState(null, '', to); dispatchEvent(new PopStateEvent('popstate')); }", address)


def visit(page, model, view=""):
    go(page, f"/?model={model}&view={view}")
    assert page.title() == f"{model} · zoo"


def ask(page, text):
    """Send the form, and give the server's reply once the page shows it."""
    page.locator("#text").fill(text)
    with page.expect_response("**/run", timeout=60_000) as reply:
        page.locator("#text").press("Control+Enter")
    expect(page.locator("#answer")).to_have_attribute("aria-busy", "false")
    return reply.value.json()


def shown(page, selector):
    return page.locator(f"#answer {selector}").all_text_contents()


def snippet(page, kind):
    page.get_by_role("button", name=kind, exact=True).press("Enter")
    return page.locator(".snippets pre").text_content()


def printed_by(code, capsys):
    capsys.readouterr()
    exec(code, {})
    return capsys.readouterr().out


def curl(command):
    if os.name == "nt" or not shutil.which("curl"):
        pytest.skip("needs curl and a POSIX shell")
    return json.loads(subprocess.run(["sh", "-c", command], capture_output=True, check=True).stdout)


def test_models_are_filtered_by_task_language_and_words_and_the_back_button_undoes_each(page):
    go(page, "/")
    names = page.locator(".tile h3")
    expect(names).to_have_count(len(BUNDLED) + 3)
    page.get_by_role("button", name="Language models").click()
    expect(names).to_have_text(["awd-lstm-ar", "awd-lstm-ms"])
    page.get_by_label("Language", exact=True).select_option(label="Malay")
    expect(names).to_have_text(["awd-lstm-ms"])
    page.get_by_label("Search").press_sequentially("zq")
    expect(page.get_by_text("No model matches")).to_be_visible()
    page.go_back()
    expect(names).to_have_text(["awd-lstm-ms"])
    page.reload()
    expect(names).to_have_text(["awd-lstm-ms"])
    page.go_back()
    expect(names).to_have_text(["awd-lstm-ar", "awd-lstm-ms"])


def test_a_keyboard_alone_reaches_a_verdict_and_going_back_keeps_it(page):
    go(page, "/?search=toxicity-en")
    link = page.get_by_role("link", name="toxicity-en")
    expect(link).to_be_visible()

    def tab_to(target):
        for _ in range(20):
            page.keyboard.press("Tab")
            if target.evaluate("node => node === document.activeElement"):
                return
        pytest.fail(f"Tab never reached {target}")

    tab_to(link)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    expect(page).to_have_title("toxicity-en · zoo")
    tab_to(page.get_by_label("Text", exact=True))
    expect(page.locator("#text")).to_have_css("outline-style", "solid")
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.type("Lovely work")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_have_text("clean")
    page.get_by_role("link", name="Model card").press("Enter")
    expect(page.get_by_role("link", name="Model card")).to_be_focused()
    page.go_back()
    expect(page.locator("#text")).to_have_value("Lovely work")
    expect(page.locator(".verdict")).to_have_text("clean")
    assert "Lovely" not in page.url


def test_an_unknown_model_in_the_address_is_named_as_text(page):
    go(page, "/?model=<i>gone</i>")
    expect(page.get_by_role("alert")).to_contain_text("no model called “<i>gone</i>”")


def test_a_card_has_its_tables_its_curve_and_links_to_its_sections(page):
    page.goto("/?model=toxicity-en&view=card#card-limits")
    expect(page.get_by_role("heading", name="Limits")).to_be_in_viewport()
    card = page.locator("article")
    assert f"{next(iter(zoo.info('toxicity-en').metrics.values())):.3f}" in card.locator("td").all_text_contents()
    expect(card.get_by_role("img")).not_to_have_js_property("naturalWidth", 0)
    assert not re.search("pipeline_tag|nlp-zoo card", card.text_content())
    card.get_by_role("link", name="Detailed results").click()
    expect(page.get_by_role("heading", name="Detailed results")).to_be_in_viewport()


def test_a_users_card_stays_text(page):
    visit(page, "tiny-coref", "card")
    card = page.locator("article")
    expect(card).to_contain_text('<script>document.title = "ran"</script>')
    expect(card.locator("td").first).to_have_text("<i>a</i>")
    expect(card.locator("script, img, i, [style], [onclick]")).to_have_count(0)
    expect(card.locator("a[href]")).to_have_text(["site"])
    expect(page.locator("#main")).to_have_count(1)


def test_card_html_needs_no_security_policy_to_be_safe():
    html = card_html(HOSTILE_CARD.replace("\n", "\r\n"))
    assert set(re.findall(r"<(\w+)", html)) == {"h1", "h2", "p", "a", "table", "thead", "tbody", "tr", "th", "td"}
    assert re.findall(r' (?:href|src)="([^"]*)"', html.replace("&quot;", "'")) == [
        "https://example.org/%22onclick=%22x"
    ]
    assert "license" not in html


def test_toxic_words_are_marked_after_characters_of_two_utf16_units(page):
    text = "😀😀 𝐇ello <b>there</b>, you are an idiot 👩‍👩‍👧 and a moron."
    visit(page, "toxicity-en")
    ask(page, text)
    why = zoo.load("toxicity-en").explain(text)
    assert shown(page, ".verdict") == ["toxic"]
    assert shown(page, ".passage") == [text]
    assert "idiot" in shown(page, "mark")
    assert shown(page, "mark") == [span.text for span in sorted(why.spans)]
    expect(page.locator(".bars li", has_text="insult")).to_contain_text(f"{why.categories['insult']:.1%}")


def test_a_verdict_that_is_not_the_likeliest_label_is_explained(page):
    reply = {"text": "Hm", "prediction": "toxic", "score_clean": 0.6, "score_toxic": 0.4, "spans": []}
    page.route("**/run", lambda route: route.fulfill(json=reply))
    visit(page, "toxicity-en")
    ask(page, "Hm")
    expect(page.locator("#answer")).to_contain_text("threshold")


def test_text_that_a_model_cannot_read_gets_no_verdict_and_no_scores(page):
    visit(page, "toxicity-en")
    ask(page, "Сегодня в нашем городе очень хорошая погода.")
    assert shown(page, ".verdict") == ["No verdict"]
    assert not shown(page, ".bars")


def test_an_export_with_its_own_labels_can_be_tried(page, capsys):
    visit(page, "tiny-classifier")
    reply = ask(page, AWKWARD)
    expected = zoo.load_onnx(EXPORT).predict(AWKWARD)
    assert shown(page, ".verdict") == ["; ".join(expected.labels) or "No label applies"]
    assert sorted(shown(page, ".name")) == sorted(expected.scores)
    assert ast.literal_eval(printed_by(snippet(page, "Python"), capsys)) == reply


def test_a_word_is_completed_while_it_is_typed(page):
    visit(page, "awd-lstm-ms", "complete")
    page.locator("#text").fill("😀 Terima ka")
    page.locator("#answer").get_by_role("button", name="kasih", exact=True).click()
    expect(page.locator("#text")).to_have_value("😀 Terima kasih ")
    expect(page.locator("#text")).to_be_focused()


def test_candidates_are_shown_best_first(page):
    visit(page, "awd-lstm-ms", "rank")
    ask(page, "nasi makan makan di Saya.\n\nSaya makan nasi.\n")
    assert shown(page, ".name") == ["Saya makan nasi.", "nasi makan makan di Saya."]


def test_a_neighbour_leads_to_its_own_neighbours(page):
    visit(page, "malay2vec")
    ask(page, "sekolah")
    vectors = zoo.load("malay2vec")
    words = [word for word, _ in vectors.most_similar("sekolah")]
    assert shown(page, ".name") == words
    page.locator("#answer button").first.click()
    expect(page.locator("#text")).to_have_value(words[0])
    expect(page.locator("#answer .name")).to_have_text([word for word, _ in vectors.most_similar(words[0])])


def test_a_phrase_has_neighbours_and_code_that_runs(page, capsys):
    visit(page, "malay2vec")
    reply = ask(page, 'guru\'s "sekolah" rendah')
    assert shown(page, ".name") == reply["neighbours"] != []
    assert ast.literal_eval(printed_by(snippet(page, "Python"), capsys)) == reply


def test_embeddings_are_compared(page):
    texts = ["Ibu memasak nasi.", "Adik bermain bola di padang."]
    visit(page, "tiny-encoder")
    vectors = np.array([each["embedding"] for each in ask(page, "\n".join(texts))])
    assert shown(page, ".compared li") == texts
    assert list(map(float, shown(page, "td"))) == pytest.approx((vectors @ vectors.T).ravel(), abs=0.006)


def test_nested_and_crossing_mentions_are_marked_and_numbered(page):
    text = "😀 Ana's son saw her, and he left town"

    def cluster(*words):
        return [{"start": text.rindex(each), "end": text.rindex(each) + len(each), "text": each} for each in words]

    clusters = [cluster("Ana", "her"), cluster("town"), cluster("Ana's son", "he left"), cluster("saw", "left town")]
    page.route("**/run", lambda route: route.fulfill(json={"text": text, "clusters": clusters}))
    visit(page, "coref-rules")
    ask(page, text)
    assert shown(page, ".passage") == [text]
    assert shown(page, ".passage [data-entity='2'] > [data-entity='1']") == ["Ana"]
    assert "".join(shown(page, ".passage [data-entity='3']")) == "sawleft town"
    styles = page.locator(".entities mark").evaluate_all(
        "all => all.map(mark => [getComputedStyle(mark, '::after').content, getComputedStyle(mark).backgroundColor])"
    )
    assert [number for number, _ in styles] == ['"1"', '"2"', '"3"']
    assert len({colour for _, colour in styles}) == 3


def test_a_resolver_that_cannot_rewrite_does_not_offer_to(page):
    visit(page, "coref-rules")
    expect(page.get_by_text("Find entities").first).to_be_visible()
    expect(page.get_by_text("Rewrite", exact=True)).to_have_count(0)


def test_pronouns_are_replaced_by_a_users_own_resolver(page):
    visit(page, "tiny-coref", "rewrite")
    reply = ask(page, "Mira met Omar. She gave him a kite.")
    assert shown(page, ".passage") == [reply["rewritten"]]


@pytest.mark.parametrize(
    ("model", "view", "text", "first_found"),
    [
        ("awd-lstm-ms", "continue", AWKWARD, lambda reply: reply["continuation"]),
        ("awd-lstm-ms", "complete", AWKWARD + " Terima ka", lambda reply: repr(reply["completions"][0])),
        ("awd-lstm-ms", "rank", AWKWARD, lambda reply: repr(reply[0]["text"])),
        ("malay2vec", "", "Kanak-kanak", lambda reply: repr(reply["neighbours"][0])),
        ("malay2vec", "", "dimakannya", lambda reply: repr(reply["neighbours"][0])),
        ("toxicity-en", "", AWKWARD, lambda reply: f"label={reply['prediction']!r}"),
        ("reorder-en", "", AWKWARD, lambda reply: repr(reply["reordered"])),
        ("coref-rules", "", AWKWARD, lambda reply: repr(reply["clusters"][0][0]["text"])),
    ],
    ids=["continue", "complete", "rank", "neighbours", "unseen", "classify", "reorder", "entities"],
)
def test_the_shown_code_runs_and_repeats_the_answer(page, capsys, model, view, text, first_found):
    visit(page, model, view)
    reply = ask(page, text)
    assert not shown(page, "b")
    assert ("\n".join(each["text"] for each in reply) if view == "rank" else reply["text"]) == text
    assert first_found(reply) in printed_by(snippet(page, "Python"), capsys)
    assert ast.literal_eval(printed_by(snippet(page, "Python over HTTP"), capsys)) == reply
    assert curl(snippet(page, "curl")) == reply


def test_the_code_can_be_copied(page):
    visit(page, "toxicity-en")
    ask(page, AWKWARD)
    code = snippet(page, "curl")
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_text("Copied.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").replace("\r\n", "\n") == code


def test_arabic_runs_from_right_to_left_even_after_a_latin_word(page):
    visit(page, "awd-lstm-ar")
    assert re.fullmatch(r"[\u0600-\u06ff ]+", page.locator("#text").input_value())
    ask(page, "NASA هي وكالة")
    for selector in ("#text", ".passage"):
        expect(page.locator(selector)).to_have_css("direction", "rtl")
        expect(page.locator(selector)).to_have_attribute("lang", "ar")


def test_every_model_of_the_catalogue_has_a_form_and_an_example_for_it(page):
    models = [vars(entry.info) for entry in catalogue.newest().values()]
    examples = page.evaluate(
        """async models => {
            const { modesOf } = await import("./page/modes.js");
            const options = ["complete", "rank", "explain", "rewrite"].map(name => ({ name }));
            return models.map(model => modesOf({ ...model, options }).map(mode => mode.examples(model).length));
        }""",
        models,
    )
    assert not [model["name"] for model, counts in zip(models, examples, strict=True) if not counts or 0 in counts]


def test_waiting_is_shown_and_an_older_reply_does_not_replace_a_newer(page):
    held = []
    page.route("**/run", lambda route: held.append(route), times=1)
    visit(page, "toxicity-en")
    page.locator("#text").fill("The older text")
    with page.expect_request("**/run"):
        page.get_by_role("button", name="Classify").click()
    expect(page.locator(".waiting")).to_be_visible()
    newer = ask(page, "The newer text")
    held[0].fulfill(json=newer | {"text": "The older text"})
    page.evaluate("fetch('health').then(reply => reply.text())")
    assert shown(page, ".passage") == ["The newer text"]
    expect(page.locator(".waiting, #answer .error")).to_have_count(0)


def test_an_error_replaces_the_answer_and_keeps_the_text(page):
    visit(page, "reorder-en")
    ask(page, "flows river The")
    reply = ask(page, "word " * 100)
    expect(page.get_by_role("alert")).to_have_text(reply["error"])
    expect(page.locator("#text")).to_have_value("word " * 100)
    expect(page.locator(".passage, .snippets").filter(visible=True)).to_have_count(0)
    for failure, message in (
        (lambda route: route.abort(), "did not answer"),
        (lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"), "status 502"),
    ):
        page.route("**/run", failure, times=1)
        page.get_by_role("button", name="Reorder").click()
        expect(page.get_by_role("alert")).to_contain_text(message)


def test_a_server_with_a_key_asks_for_it_and_the_code_does_not_show_it(page, capsys, monkeypatch):
    monkeypatch.setenv("ZOO_SERVE_KEY", KEY)
    with running_server(env={"ZOO_SERVE_KEY": KEY}) as locked:
        page.goto(f"{locked.url}/?model=malay2vec")
        field = page.get_by_label("Key", exact=True)
        expect(field).to_be_focused()
        field.press("Escape")
        page.get_by_role("button", name="Try again").click()
        field.fill("a wrong key")
        field.press("Enter")
        expect(page.get_by_text("refused that key")).to_be_visible()
        field.fill(KEY)
        field.press("Enter")
        reply = ask(page, 'Ibu\'s "nasi".')
        code, command = snippet(page, "Python"), snippet(page, "curl")
        assert KEY not in code + command + page.url + page.content()
        assert ast.literal_eval(printed_by(code, capsys)) == curl(command) == reply
        page.goto(f"{locked.url}/?model=awd-lstm-ar&view=card")
        expect(page.locator("article img")).not_to_have_js_property("naturalWidth", 0)


def test_nothing_is_wider_than_a_phone(page):
    def overflow():
        return page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")

    page.set_viewport_size({"width": 320, "height": 640})
    go(page, "/")
    expect(page.locator(".tile").first).to_be_visible()
    assert overflow() == 0
    visit(page, "toxicity-en")
    ask(page, "thanks" * 60)
    assert overflow() == 0
    page.get_by_role("link", name="Model card").click()
    expect(page.locator("article")).to_be_visible()
    assert overflow() == 0


def test_the_wheel_has_the_page():
    packed = {Path(each.distribution_path) for each in WheelBuilder(str(ROOT)).recurse_included_files()}
    files = {path.relative_to(ROOT) for path in (ROOT / "zoo/server/page").iterdir()}
    assert Path("zoo/server/page/index.html") in files
    assert files <= packed
