// What tasks, languages and sizes are called.

const TASKS = {
  classifier: ["Classifiers", "Classifier", "Label a text, for example as toxic, and see which words decided."],
  "language-model": ["Language models", "Language model", "Continue a text, complete a word or rank candidates."],
  "word-vectors": ["Word vectors", "Word vectors", "Find words of similar meaning."],
  encoder: ["Sentence encoders", "Sentence encoder", "Turn texts into vectors, to compare or search them."],
  reorder: ["Word order", "Word order", "Restore a sentence from its words."],
  coreference: ["Coreference", "Coreference", "Find the names and pronouns that refer to the same entity."],
};
const RIGHT_TO_LEFT = ["Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa"];
const MAX_NAMED_LANGUAGES = 6;

/** The tasks of these models: those above in their order, and then any others. */
export function tasksOf(models) {
  const found = new Set(models.map((model) => model.task));
  return [...new Set([...Object.keys(TASKS), ...found])].filter((task) => found.has(task));
}

export function taskNames(task) {
  const [plural, singular, purpose] = TASKS[task] ?? [task, task, ""];
  return { plural, singular, purpose };
}

/** A recipe may name a language that is no valid tag, such as Wikipedia's "zh-min-nan". */
function locale(code) {
  try {
    return new Intl.Locale(code);
  } catch {
    return null;
  }
}

export function languageName(code, inLanguage = "en") {
  return locale(code) ? new Intl.DisplayNames([inLanguage, "en"], { type: "language" }).of(code) : code;
}

/** In English, and for a single language in that language too. */
export function languageNames(codes) {
  if (codes.length > MAX_NAMED_LANGUAGES) return `${codes.length} languages`;
  if (codes.length !== 1) return codes.map((code) => languageName(code)).join(", ");
  return [...new Set([languageName(codes[0]), languageName(codes[0], codes[0])])].join(" · ");
}

/** The `lang` and `dir` attributes for a text that goes to or comes from a model. */
export function writing({ languages }) {
  const only = languages.length === 1 ? locale(languages[0]) : null;
  return { lang: only?.baseName ?? "", dir: RIGHT_TO_LEFT.includes(only?.maximize().script) ? "rtl" : "auto" };
}

/** The first sentence of a card's summary, which says what the model is for. */
export function purposeOf({ summary }) {
  const [first] = new Intl.Segmenter("en", { granularity: "sentence" }).segment(summary.replace(/\s+/g, " "));
  return first?.segment.replaceAll("`", "").trim() ?? "";
}

export function licenceName(id) {
  return id.replace(/^cc-(.*)-([\d.]+)$/, (_, terms, version) => `CC ${terms.toUpperCase()} ${version}`);
}

export function megabytes(bytes) {
  return `${Math.max(bytes / 1e6, 0.1).toFixed(bytes < 1e8 ? 1 : 0)} MB`;
}

export function parameterCount(count) {
  return `${new Intl.NumberFormat("en", { notation: "compact" }).format(count)} parameters`;
}
