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
    this.status = element("div", { hidden: true });
    this.answer = element("div", { class: "answer", "aria-live": "polite" }, note(`Choose “${mode.title}” to see the model's answer.`));
    this.output = element("section", { class: "panel", id: "output" }, element("h2", {}, "Answer"), this.status, this.answer);
    this.code = element("section", { class: "panel snippets", hidden: true });
    this.form = this.buildForm(examples);
    this.view = element("div", { class: "playground" }, this.form, this.output, this.code);
  }

  textField(value) {
    const { short, optional, live } = this.mode.text;
    const attributes = { id: "text", ...this.writing, required: !optional, spellcheck: "false", autocomplete: "off", autocapitalize: "off" };
    const field = short ? element("input", { type: "text", ...attributes }) : element("textarea", { rows: 4, ...attributes });
    field.value = value;
    if (live) {
      field.addEventListener("input", () => {
        // The suggestions on show are for the older text, and choosing one would undo the typing since.
        this.answer.inert = true;
        this.request?.abort();
        clearTimeout(this.timer);
        this.timer = setTimeout(() => this.form.checkValidity() && this.send(), TYPING_PAUSE_MS);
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
      if (event.submitter) this.output.firstChild.scrollIntoView({ block: "nearest" });
    };
    const keydown = (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      this.form.requestSubmit();
    };
    const buttons = examples.map((example) =>
      element("button", { type: "button", ...this.writing, click: () => this.use(example) }, example.replaceAll("\n", " / ")),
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
        text.live ? note("It also answers as you type.") : element("span", { class: "muted shortcut" }, "or Ctrl+Enter"),
      ),
      buttons.length > 0 &&
        element("div", { class: "chips examples", role: "group", "aria-label": "Examples" }, element("p", { class: "muted" }, "Examples"), buttons),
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

  setStatus(content, isBusy) {
    this.status.replaceChildren(content ?? "");
    this.status.hidden = !content;
    this.output.setAttribute("aria-busy", isBusy);
    this.answer.inert = isBusy;
  }

  /** Only the newest request may show its answer or its error. */
  async send() {
    clearTimeout(this.timer);
    this.request?.abort();
    const { signal } = (this.request = new AbortController());
    this.setStatus(waiting(this.model.loaded ? "Working…" : "Loading the model, which can take some seconds…"), true);
    try {
      const body = this.body();
      const reply = await run(this.model, body, signal);
      this.model.loaded = true;
      if (!signal.aborted) this.show(body, reply);
    } catch (error) {
      if (signal.aborted) return;
      this.setStatus(errorNotice(error.message), false);
      this.answer.replaceChildren();
      this.code.hidden = true;
    }
  }

  show(body, reply) {
    const retry = (text) => {
      this.use(text);
      this.field.focus();
    };
    const languages = languageNames(this.model.languages);
    this.setStatus(null, false);
    this.answer.replaceChildren(...this.mode.show(reply, { writing: this.writing, languages, retry }));
    this.code.replaceChildren(...snippets(this.model, body, this.mode.python(body.inputs, body.parameters, reply)));
    this.code.hidden = false;
  }
}

export function playground(model, mode) {
  const key = `${model.name}/${mode.name}`;
  if (!visited.has(key)) visited.set(key, new Playground(model, mode));
  return visited.get(key).view;
}
