// One model: its heading, a tab for each thing that it can do, and a tab for its card.

import { address } from "./address.js";
import { cardView } from "./card.js";
import { badges } from "./catalogue.js";
import { element, errorNotice, isGiven } from "./dom.js";
import { modesOf } from "./modes.js";
import { languageNames, parameterCount, purposeOf, taskNames } from "./names.js";
import { playground } from "./playground.js";

const CARD = { name: "card", title: "Model card" };

function heading(model) {
  const facts = [languageNames(model.languages), `Version ${model.version}`, parameterCount(model.parameters)];
  return element(
    "header",
    { class: "model-heading" },
    element("h1", { tabindex: -1 }, model.name),
    badges(
      model,
      element("span", { class: "strong" }, taskNames(model.task).singular),
      ...facts.filter(Boolean).map((fact) => element("span", {}, fact)),
    ),
    Boolean(model.summary) && element("p", { class: "lead" }, purposeOf(model)),
  );
}

export function modelView(model, viewName) {
  const views = [...modesOf(model), CARD];
  const chosen = views.find(({ name }) => name === viewName) ?? views[0];
  const tabs = views.map((view, index) => {
    const href = address({ model: model.name, view: index > 0 && view.name });
    return element("a", { href, "aria-current": view === chosen && "page" }, view.title);
  });
  return [
    heading(model),
    element("nav", { class: "tabs", "aria-label": "This model" }, tabs),
    chosen !== CARD && model.unavailable && errorNotice(model.unavailable),
    chosen === CARD ? cardView(model) : playground(model, chosen),
  ].filter(isGiven);
}
