// A model's card, with its table of contents and its training curve.

import { describe, request } from "./api.js";
import { element, errorNotice, note, scrolling, waiting } from "./dom.js";
import { codeBlock } from "./snippets.js";

async function showCurve(image, path) {
  try {
    image.src = URL.createObjectURL(await (await request(path)).blob());
    await image.decode();
  } catch {
    image.replaceWith(note("The training curve could not be loaded."));
  }
}

function article(model, { card_html: html, curve }) {
  const card = element("article", { class: "panel" });
  // The only markup that the page takes from elsewhere. The server rendered it with raw HTML off.
  card.innerHTML = html;
  // The page has this title already.
  if (card.firstElementChild?.textContent === model.name) card.firstElementChild.remove();
  for (const block of card.querySelectorAll("p, li, td")) block.dir = "auto";
  for (const code of card.querySelectorAll("pre")) code.replaceWith(codeBlock(code.textContent));
  for (const table of card.querySelectorAll("table")) table.replaceWith(scrolling("Table", table.cloneNode(true)));
  for (const image of card.querySelectorAll("img[data-curve]")) {
    if (curve) showCurve(image, curve);
    else image.remove();
  }
  return card;
}

function contents(card) {
  const links = [...card.querySelectorAll("h2")].map(({ id, textContent }) =>
    element("a", { href: `#${id}` }, textContent),
  );
  return element("nav", { "aria-label": "Sections of the card" }, links);
}

async function fill(view, model) {
  try {
    const described = await describe(model);
    if (!described.card_html) {
      view.replaceChildren(element("p", { class: "notice" }, "This model has no card."));
      return;
    }
    const card = article(model, described);
    view.replaceChildren(element("div", { class: "card" }, contents(card), card));
    // The browser looked for the section before the card was there.
    if (view.isConnected) document.getElementById(location.hash.slice(1))?.scrollIntoView();
  } catch (error) {
    view.replaceChildren(errorNotice(error.message));
  }
}

export function cardView(model) {
  const view = element("div", {}, waiting("Loading the card…"));
  fill(view, model);
  return view;
}
