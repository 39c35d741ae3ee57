// Starts the page, and shows the view that the address names.

import { current, follow } from "./address.js";
import { listModels, usesKey } from "./api.js";
import { catalogueView } from "./catalogue.js";
import { element, errorNotice, waiting } from "./dom.js";
import { modelView } from "./model.js";

const main = document.getElementById("main");
let isFirstView = true;

function heading(text) {
  return element("h1", { tabindex: -1 }, text);
}

function view(models, chosen) {
  if (!chosen.model) return catalogueView(models, chosen);
  const model = models.find(({ name }) => name === chosen.model);
  if (model) return modelView(model, chosen.view);
  return [
    heading("No such model"),
    errorNotice(`This server offers no model called “${chosen.model}”.`),
    element("a", { href: "./" }, "See the models that it has"),
  ];
}

function show(models) {
  const chosen = current();
  const wasOnTab = document.activeElement.closest(".tabs");
  main.replaceChildren(...view(models, chosen));
  document.title = `${main.querySelector("h1").textContent} · zoo`;
  // The element that had the focus is gone, and a keyboard would otherwise start again from the top.
  const focused = (wasOnTab && main.querySelector(".tabs [aria-current]")) || main.querySelector("h1");
  if (!isFirstView) focused.focus({ preventScroll: true });
  isFirstView = false;
}

async function start() {
  main.replaceChildren(waiting("Loading the models…"));
  try {
    const models = await listModels();
    // A link cannot carry the key.
    document.getElementById("openapi").hidden = usesKey();
    follow(() => show(models));
  } catch (error) {
    const again = element("button", { type: "button", click: start }, "Try again");
    main.replaceChildren(
      heading("The models could not be listed"),
      errorNotice(error.message),
      element("p", {}, again),
    );
  }
}

start();
