// The form for one mode of one model, with the answer and the code that repeats it.

import { run } from "./api.js";
import { element, errorNotice, labelled, note, waiting } from "./dom.js";
import { languageNames, writing } from "./names.js";
import { snippets } from "./snippets.js";

const TYPING_PAUSE_MS = 150;
const MAX_EXAMPLES = 6;
// Forms stay in memory, so that going back finds the text and the answer as they were.
const visited = new Map();

class Playground {
  constructor(model, mode) {
    Object.assign(this, { model, mode, writing: writing(model) });
    const examples = mode.examples(model).slice(0, MAX_EXAMPLES);
    this.field = this.textField(examples[0] ?? "");
    this.controls = mode.settings.map(({ name, attributes }) =>
      element("input", { id: name, ...attributes, ...(attributes.type === "text" && this.writing) }),
    );
    this.status = element("div", { "aria-live": "polite" });
    this.answer = element("div", { id: "answer", class: "answer", "aria-live": "polite" });
    this.heading = element("header", {}, element("h2", {}, "Answer"), this.status);
    this.code = element("section", { class: "panel snippets", hidden: true });
    this.form = this.buildForm(examples);
    const output = element("section", { class: "panel" }, this.heading, this.answer);
    this.view = element("div", { class: "playground" }, this.form, output, this.code);
    this.clear();
  }

  textField(value) {
    const { short, optional, live } = this.mode.text;
    const attributes = {
      id: "text",
      ...this.writing,
      required: !optional,
      spellcheck: "false",
      autocomplete: "off",
      autocapitalize: "off",
    };
    const field = short
      ? element("input", { type: "text", ...attributes })
      : element("textarea", { rows: 4, ...attributes });
    field.value = value;
    if (live) {
      field.addEventListener("input", () => {
        this.supersede();
        this.timer = setTimeout(() => (this.form.checkValidity() ? this.send() : this.clear()), TYPING_PAUSE_MS);
      });
    }
    return field;
  }

  buildForm(examples) {
    const { text, settings, title } = this.mode;
    const submit = (event) => {
      event.preventDefault();
      this.send();
      // On a phone the answer is below the form, and may be off the screen.
      if (event.submitter) this.heading.scrollIntoView({ block: "nearest" });
    };
    const keydown = (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      this.form.requestSubmit();
    };
    const buttons = examples.map((example) =>
      element(
        "button",
        { type: "button", ...this.writing, click: () => this.use(example) },
        example.replaceAll("\n", " / "),
      ),
    );
    const fields = settings.map(({ label }, index) => labelled(label, this.controls[index]));
    return element(
      "form",
      { class: "panel", "aria-label": title, submit, keydown },
      labelled(text.label, this.field),
      fields.length > 0 && element("div", { class: "settings" }, fields),
      element(
        "div",
        { class: "actions" },
        element("button", { class: "primary" }, title),
        text.live
          ? note("It also answers as you type.")
          : element("span", { class: "muted shortcut" }, "or Ctrl+Enter"),
      ),
      buttons.length > 0 &&
        element(
          "div",
          { class: "chips examples", role: "group", "aria-label": "Examples" },
          element("p", { class: "muted" }, "Examples"),
          buttons,
        ),
    );
  }

  use(text) {
    this.field.value = text;
    this.form.requestSubmit();
  }

  body() {
    const { text, settings, parameters } = this.mode;
    const chosen = settings.map(({ name, whenEmpty }, index) => {
      const { type, value } = this.controls[index];
      if (!value && whenEmpty) return [name, whenEmpty()];
      return [name, type === "number" ? Number(value) : value];
    });
    const typed = this.field.value;
    if (!text.optional && !typed.trim()) throw new Error("There is no text. Type one, or choose an example.");
    const inputs = text.lines ? typed.split("\n").filter((line) => line.trim()) : typed;
    const all = { ...parameters, ...Object.fromEntries(chosen) };
    return Object.keys(all).length ? { inputs, parameters: all } : { inputs };
  }

  /** Only the newest request may show its reply. The older answer's buttons would undo what was typed since. */
  supersede() {
    clearTimeout(this.timer);
    this.request?.abort();
    this.answer.inert = true;
  }

  async send() {
    this.supersede();
    const { signal } = (this.request = new AbortController());
    this.answer.setAttribute("aria-busy", true);
    this.status.replaceChildren(waiting(this.model.loaded ? "Working…" : "Loading the model…"));
    try {
      const body = this.body();
      const reply = await run(this.model, body, signal);
      this.model.loaded = true;
      if (!signal.aborted) this.showReply(body, reply);
    } catch (error) {
      if (!signal.aborted) this.show([errorNotice(error.message)]);
    }
  }

  showReply(body, reply) {
    const retry = (text) => {
      this.use(text);
      this.field.focus();
    };
    const languages = languageNames(this.model.languages);
    const answer = this.mode.show(reply, { writing: this.writing, languages, retry });
    this.show(answer, snippets(this.model, body, this.mode.python(body.inputs, body.parameters, reply)));
  }

  clear() {
    this.show([note(`Choose “${this.mode.title}” to see the model's answer.`)]);
  }

  show(answer, code = []) {
    this.status.replaceChildren();
    this.answer.inert = false;
    this.answer.replaceChildren(...answer);
    this.answer.setAttribute("aria-busy", false);
    this.code.replaceChildren(...code);
    this.code.hidden = !code.length;
  }
}

export function playground(model, mode) {
  const key = `${model.name}/${mode.name}`;
  if (!visited.has(key)) visited.set(key, new Playground(model, mode));
  return visited.get(key).view;
}
