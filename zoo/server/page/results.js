// What each kind of answer looks like. Every function returns the elements to show.

import { element, marked, note, scrolling } from "./dom.js";

// The golden angle keeps neighbouring entities' hues far apart.
const HUE_STEP = 137.5;
const MAX_SHOWN_LABELS = 12;
const MAX_COMPARED_TEXTS = 12;

function percent(share) {
  if (share < 0.001) return "<0.1%";
  return share > 0.999 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

function passage(writing, ...content) {
  return element("p", { class: "passage", ...writing }, content);
}

/** Rows of [name, share of the bar from 0 to 1, the value as text]. */
function bars(rows, writing = {}) {
  const items = rows.map(([name, share, value = percent(share)]) =>
    element(
      "li",
      {},
      element("span", { class: "name" }, element("bdi", { lang: writing.lang }, name)),
      element("span", { class: "bar", "--share": `${100 * Math.max(share, 0)}%` }),
      element("span", { class: "value", dir: "ltr" }, value),
    ),
  );
  return element("ol", { class: "bars", dir: writing.dir === "rtl" && "rtl" }, items);
}

function pick(text, click) {
  return element("button", { type: "button", click }, text);
}

export function continuation({ text, continuation }, { writing }) {
  return [
    passage(writing, text, element("mark", {}, continuation)),
    note("The model wrote the marked text. It is not fact."),
  ];
}

export function completions({ text, typed, completions, probabilities }, { writing, retry }) {
  if (!completions.length) return [note("The model knows no word that begins like this.")];
  const before = text.slice(0, text.length - typed.length) + (!typed && /[,.;:!?]$/.test(text) ? " " : "");
  // Chinese, Japanese, Thai and their neighbours put no space after a word.
  const gap = (word) =>
    /[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Mymr}]$/u.test(word) ? "" : " ";
  const rows = completions.map((word, index) => [
    pick(word, () => retry(before + word + gap(word))),
    probabilities[index],
  ]);
  return [bars(rows, writing), note("Choose a word to add it to the text.")];
}

export function ranking(results, { writing }) {
  const ranked = results.toSorted((a, b) => a.rank - b.rank);
  const rows = ranked.map(({ text, score }) => [text, Math.exp(score - ranked[0].score), score.toFixed(2)]);
  return [bars(rows, writing), note("The best comes first. Scores can be compared only within one list.")];
}

export function neighbours({ neighbours, similarities }, { writing, retry }) {
  if (!neighbours.length) return [note("The model has no vector for this. Try another word.")];
  const rows = neighbours.map((word, index) => [
    pick(word, () => retry(word)),
    similarities[index],
    similarities[index].toFixed(2),
  ]);
  return [bars(rows, writing), note("The numbers are cosine similarities. Choose a word to see its neighbours.")];
}

/** The [name, value] pairs of the columns that have a prefix, the highest first. */
function columns(result, prefix) {
  return Object.entries(result)
    .filter(([name]) => name.startsWith(prefix))
    .map(([name, value]) => [name.slice(prefix.length), value])
    .sort((a, b) => b[1] - a[1]);
}

function titled(title, rows) {
  return rows.length ? [element("h3", {}, title), bars(rows)] : [];
}

export function verdict(result, { writing, languages }) {
  const { text, prediction, spans } = result;
  if (prediction === null) {
    return [
      element("p", { class: "verdict none" }, "No verdict"),
      passage({ dir: "auto", lang: "" }, text),
      note(`The model cannot read this text, so it does not guess. It reads ${languages}.`),
    ];
  }
  const scores = columns(result, "score_");
  const categories = columns(result, "category_").map(([name, score]) => [name.replaceAll("_", " "), score]);
  const isToxicity = "score_toxic" in result;
  const isFlagged = isToxicity && !["clean", ""].includes(prediction);
  const meaning = isToxicity && !isFlagged ? "came nearest to being flagged" : "weighed most";
  const evidence = ({ weight }) => element("mark", { class: "evidence", title: `Weight ${weight.toFixed(1)}` });
  return [
    element(
      "div",
      { class: isFlagged ? "answer flagged" : "answer" },
      element("p", { class: "verdict", dir: "auto" }, prediction || "No label applies"),
      passage(writing, marked(text, spans, evidence)),
      note(spans.length ? `The marked words ${meaning}.` : "No word stands out."),
      titled(
        scores.length > MAX_SHOWN_LABELS ? `The likeliest of ${scores.length} labels` : "Probabilities",
        scores.slice(0, MAX_SHOWN_LABELS),
      ),
      Boolean(prediction) &&
        !prediction.includes(scores[0][0]) &&
        note("The verdict follows the model's stored threshold, so it is not always the likeliest label."),
      titled("Categories", categories),
    ),
  ];
}

function cosine(a, b) {
  return a.reduce((sum, value, index) => sum + value * b[index], 0) / (Math.hypot(...a) * Math.hypot(...b));
}

function similarityTable(results) {
  const cell = (similarity) => element("td", { "--share": `${45 * Math.max(similarity, 0)}%` }, similarity.toFixed(2));
  const numbers = results.map((_, index) => element("th", { scope: "col" }, index + 1));
  const rows = results.map(({ embedding }, index) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, index + 1),
      results.map((other) => cell(cosine(embedding, other.embedding))),
    ),
  );
  const head = element("thead", {}, element("tr", {}, element("th", { scope: "col" }, "Text"), numbers));
  return scrolling("Similarities", element("table", { class: "similarities" }, head, element("tbody", {}, rows)));
}

export function embeddings(all) {
  const results = all.filter(({ embedding }) => embedding);
  if (!results.length) return [note("The model has no vector for this. Try another text.")];
  const vectors = results.map(({ embedding }) => `[${embedding.join(", ")}]`).join("\n\n");
  const compared = results.slice(0, MAX_COMPARED_TEXTS);
  const which = results.length > MAX_COMPARED_TEXTS ? `the first ${MAX_COMPARED_TEXTS}` : "the";
  return [
    element(
      "ol",
      { class: "compared" },
      compared.map(({ text }) => element("li", {}, element("bdi", {}, text))),
    ),
    similarityTable(compared),
    note(`The cosine similarities of ${which} texts' vectors: the nearer to 1, the more alike in meaning.`),
    element(
      "details",
      {},
      element("summary", {}, `The vectors, of ${results[0].embedding.length} numbers each`),
      element("pre", { tabindex: 0 }, vectors),
    ),
  ];
}

export function orders({ reordered, alternatives }, { writing }) {
  return [
    passage(writing, reordered),
    element("h3", {}, "The likeliest orders"),
    bars(Object.entries(alternatives), writing),
  ];
}

function mention(entity, ...content) {
  return element("mark", { class: "entity", "data-entity": entity, "--hue": (entity * HUE_STEP) % 360 }, content);
}

/** An entity that is mentioned once is left out, as in `zoo run`, since those would mark most of the text. */
export function entities({ text, clusters }, { writing, languages }) {
  const linked = clusters.filter((cluster) => cluster.length > 1);
  if (!linked.length) {
    return [
      passage(writing, text),
      note(`The model found nothing that is mentioned twice. It reads only ${languages}.`),
    ];
  }
  const spans = linked.flatMap((cluster, index) => cluster.map((span) => ({ ...span, entity: index + 1 })));
  const items = linked.map(([first, ...others], index) =>
    element("li", writing, mention(index + 1, first.text), " → ", others.map((span) => span.text).join(", ")),
  );
  return [
    passage(
      writing,
      marked(text, spans, (span) => mention(span.entity)),
    ),
    element("h3", {}, "Entities"),
    element("ol", { class: "entities" }, items),
    note("Mentions with the same number and colour refer to the same entity."),
  ];
}

export function rewriting({ text, rewritten }, { writing }) {
  const remark = rewritten === text ? "Nothing was changed. " : "";
  return [
    passage(writing, rewritten),
    note(`${remark}A pronoun is left alone when the model is unsure whom it means.`),
  ];
}
