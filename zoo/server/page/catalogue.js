// The models on offer, by task, with filters.

import { address, record } from "./address.js";
import { choice, element, labelled, note } from "./dom.js";
import { languageName, languageNames, licenceName, megabytes, purposeOf, taskNames, tasksOf } from "./names.js";

export function badges(model, ...first) {
  return element(
    "p",
    { class: "badges" },
    first,
    element("span", {}, megabytes(model.size)),
    element("span", {}, licenceName(model.license)),
    model.source === "export" && element("span", {}, "ONNX export"),
    model.unavailable && element("span", { class: "warning" }, "Needs setting up"),
  );
}

function tile(model) {
  return element(
    "li",
    { class: "tile panel" },
    element("h3", {}, element("a", { href: address({ model: model.name }) }, model.name)),
    element("p", { class: "languages" }, languageNames(model.languages)),
    note(purposeOf(model)),
    badges(model),
  );
}

function group(task, models) {
  const { plural, purpose } = taskNames(task);
  const tiles = models.filter((model) => model.task === task).map(tile);
  return element("section", {}, element("h2", {}, plural), note(purpose), element("ul", { class: "tiles" }, tiles));
}

function matches(model, { task, language, search }) {
  const languages = model.languages.flatMap((code) => [languageName(code), languageName(code, code)]);
  const about = () => [model.name, model.summary, taskNames(model.task).plural, ...languages].join(" ").toLowerCase();
  return (
    (!task || model.task === task) &&
    (!language || model.languages.includes(language)) &&
    (!search ||
      search
        .toLowerCase()
        .split(/\s+/)
        .every((word) => about().includes(word)))
  );
}

function languageMenu(models, chosen, change) {
  const codes = new Set([...models.flatMap((model) => model.languages), chosen].filter(Boolean));
  const named = [...codes].map((code) => [code, languageName(code)]).sort((a, b) => a[1].localeCompare(b[1], "en"));
  const options = [["", "Any language"], ...named].map(([value, name]) =>
    element("option", { value, selected: value === chosen }, name),
  );
  return element("select", { id: "language", change }, options);
}

export function catalogueView(models, { task = "", language = "", search = "" }) {
  const filters = { task, language, search };
  const count = element("p", { class: "muted", role: "status" });
  const groups = element("div", { class: "groups" });

  function list() {
    const found = models.filter((model) => matches(model, filters));
    const total = `${models.length} ${models.length === 1 ? "model" : "models"}`;
    count.textContent = found.length === models.length ? total : `${found.length} of ${total}`;
    groups.replaceChildren(...tasksOf(found).map((each) => group(each, found)));
    if (!found.length) {
      groups.append(
        element("p", { class: "notice" }, "No model matches. ", element("a", { href: "./" }, "Show all models")),
      );
    }
  }

  function filter(change) {
    // One step of the back button undoes a whole search, and not one letter of it.
    const replace = "search" in change && Boolean(filters.search);
    record(Object.assign(filters, change), { replace });
    list();
  }

  const input = ({ target }) => filter({ search: target.value });
  const tasks = [["", "All tasks"], ...tasksOf(models).map((each) => [each, taskNames(each).plural])];
  list();
  return [
    element(
      "header",
      {},
      element("h1", { tabindex: -1 }, "Small NLP models, ready to try"),
      element(
        "p",
        { class: "lead" },
        "Give a model your own text, read how it was measured, and copy the code that does the same.",
      ),
    ),
    element(
      "div",
      { class: "filters", role: "search" },
      labelled(
        "Search",
        element("input", { id: "search", type: "search", dir: "auto", value: search, placeholder: "Keywords", input }),
      ),
      labelled(
        "Language",
        languageMenu(models, language, ({ target }) => filter({ language: target.value })),
      ),
      choice("Task", tasks, task, (value) => filter({ task: value })),
    ),
    count,
    groups,
  ];
}
