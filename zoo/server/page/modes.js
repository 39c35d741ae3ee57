// What can be tried with each task.
//
// A mode has a `text` field, and `settings` that become the request's parameters beside its fixed `parameters`. It is
// offered if the model takes the latter. With `lines`, each line of the text is one input. `python` gives the lines
// that do the same with a loaded `model`, or null, and `show` the elements for the reply.

import { examples } from "./examples.js";
import * as results from "./results.js";
import { python } from "./snippets.js";

const MAX_SEED = 1e6;

function count(label, value, max) {
  return { name: "top_k", label, attributes: { type: "number", value, min: 1, max, required: true } };
}

function asLines(texts) {
  return texts.length ? [texts.join("\n")] : [];
}

const CONTINUE = {
  name: "continue",
  title: "Continue",
  text: { label: "The beginning of a text", optional: true },
  examples: (model) => examples(model, "opening"),
  settings: [
    { name: "max_tokens", label: "Most tokens", attributes: { type: "number", value: 40, min: 1, required: true } },
    {
      name: "temperature",
      label: "Temperature",
      attributes: { type: "number", value: 0.6, min: 0, step: "any", required: true },
    },
    {
      name: "seed",
      label: "Seed",
      attributes: { type: "number", min: 0, max: Number.MAX_SAFE_INTEGER, placeholder: "random" },
      // The page draws the seed, so that the code below the answer repeats it.
      whenEmpty: () => Math.floor(Math.random() * MAX_SEED),
    },
  ],
  python: (text, { max_tokens, temperature, seed }) => [
    `print(model.generate(${python(text)}, max_tokens=${max_tokens}, temperature=${temperature}, seed=${seed}))`,
  ],
  show: results.continuation,
};

const COMPLETE = {
  name: "complete",
  title: "Complete",
  text: { label: "A text that ends in an unfinished word", optional: true, live: true },
  examples: (model) => examples(model, "unfinished"),
  parameters: { complete: true },
  settings: [count("Suggestions", 5, 50)],
  python: (text, { top_k }) => [`print(model.complete(${python(text)}, k=${top_k}))`],
  show: results.completions,
};

const RANK = {
  name: "rank",
  title: "Rank",
  text: { label: "Candidates, one on each line", lines: true },
  examples: (model) => asLines(["scrambled", "sentence"].flatMap((kind) => examples(model, kind).slice(0, 1))),
  parameters: { rank: true },
  settings: [{ name: "context", label: "The text before them (optional)", attributes: { type: "text" } }],
  python: (texts, { context }) => [
    `candidates = ${python(texts)}`,
    `print(model.rank(candidates, context=${python(context)}))`,
  ],
  show: results.ranking,
};

const NEIGHBOURS = {
  name: "neighbours",
  title: "Find neighbours",
  text: { label: "A word, or a few", short: true },
  examples: (model) => examples(model, "word"),
  settings: [count("Neighbours", 10, 100)],
  // gensim looks up one word as it stands. The server also splits a phrase into words.
  python: (text, { top_k }, { neighbours }) =>
    neighbours.length && /^\p{L}+(-\p{L}+)*$/u.test(text)
      ? [`print(model.most_similar(${python(text.toLowerCase())}, topn=${top_k}))`]
      : null,
  show: results.neighbours,
};

const CLASSIFY = {
  name: "classify",
  title: "Classify",
  text: { label: "Text" },
  examples: (model) => examples(model, "comment"),
  parameters: { explain: true },
  python: (text) => [
    `why = model.explain(${python(text)})`,
    "print(why.prediction)",
    "print(why.spans)",
    "print(why.categories)",
  ],
  show: results.verdict,
};

const EMBED = {
  name: "embed",
  title: "Embed",
  text: { label: "Texts to compare, one on each line", lines: true },
  examples: (model) => asLines([...examples(model, "sentence").slice(0, 3), ...examples(model, "comment").slice(0, 1)]),
  python: (texts) => [`vectors = model.embed(${python(texts)})`, "print(vectors @ vectors.T)  # cosine similarities"],
  show: results.embeddings,
};

const REORDER = {
  name: "reorder",
  title: "Reorder",
  text: { label: "The words of a sentence, in any order" },
  examples: (model) => examples(model, "scrambled"),
  settings: [count("Orders", 3, 20)],
  python: (text, { top_k }) => [`print(model.n_best(${python(text)}, ${top_k}))`],
  show: results.orders,
};

const RESOLVE = {
  name: "entities",
  title: "Find entities",
  text: { label: "Text" },
  examples: (model) => examples(model, "story"),
  python: (text) => [
    `for cluster in model.resolve(${python(text)}):`,
    "    print([mention.text for mention in cluster])",
  ],
  show: results.entities,
};

const REWRITE = {
  name: "rewrite",
  title: "Rewrite",
  text: { label: "A text whose pronouns should become names" },
  examples: (model) => examples(model, "pronouns"),
  parameters: { rewrite: true },
  python: (text) => [`print(model.rewrite(${python(text)}))`],
  show: results.rewriting,
};

const MODES = {
  "language-model": [CONTINUE, COMPLETE, RANK],
  "word-vectors": [NEIGHBOURS],
  classifier: [CLASSIFY],
  encoder: [EMBED],
  reorder: [REORDER],
  coreference: [RESOLVE, REWRITE],
};

export function modesOf(model) {
  const options = model.options.map(({ name }) => name);
  return (MODES[model.task] ?? [])
    .map((mode) => ({ parameters: {}, settings: [], ...mode }))
    .filter(({ parameters }) => Object.keys(parameters).every((name) => options.includes(name)));
}
