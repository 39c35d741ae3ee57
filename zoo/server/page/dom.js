// Building elements. A string is always added as text, never as markup.

/** Children that are null, undefined or false are left out, and so are attributes with those values. */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (isGiven(value)) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(isGiven));
  return node;
}

export function isGiven(value) {
  return value !== null && value !== undefined && value !== false;
}

export function labelled(label, control) {
  return element("div", {}, element("label", { for: control.id }, label), control);
}

export function note(text) {
  return element("p", { class: "muted" }, text);
}

export function waiting(text) {
  return element("p", { class: "waiting", role: "status" }, text);
}

export function errorNotice(message) {
  return element("p", { class: "notice error", role: "alert" }, message);
}

/** Content that may be wider than the screen, and that the arrow keys can scroll. */
export function scrolling(label, content) {
  return element("div", { class: "scroll", role: "group", tabindex: 0, "aria-label": label }, content);
}

/** Buttons of which one is pressed. `choices` are [value, title] pairs. */
export function choice(label, choices, chosen, choose) {
  const buttons = choices.map(([value, title]) => {
    const click = ({ currentTarget }) => {
      for (const button of buttons) button.setAttribute("aria-pressed", button === currentTarget);
      choose(value);
    };
    return element("button", { type: "button", "aria-pressed": String(value === chosen), click }, title);
  });
  return element("div", { class: "chips", role: "group", "aria-label": label }, buttons);
}

/**
 * The text with each span inside the element that `wrap` makes for it. Spans may nest or cross.
 * Their offsets count code points, as Python does, and not the UTF-16 units of a JavaScript string.
 */
export function marked(text, spans, wrap) {
  const characters = Array.from(text);
  const starting = Map.groupBy(
    spans.toSorted((a, b) => b.end - a.end),
    (span) => span.start,
  );
  const edges = [...new Set([0, characters.length, ...spans.flatMap(({ start, end }) => [start, end])])];
  edges.sort((a, b) => a - b);
  const whole = document.createDocumentFragment();
  const open = [];
  const innermost = () => open.at(-1)?.node ?? whole;
  edges.slice(0, -1).forEach((edge, index) => {
    const ended = open.findIndex(({ span }) => span.end <= edge);
    const closed = ended < 0 ? [] : open.splice(ended).map(({ span }) => span);
    for (const span of [...closed, ...(starting.get(edge) ?? [])].filter(({ end }) => end > edge)) {
      open.push({ span, node: innermost().appendChild(wrap(span)) });
    }
    innermost().append(characters.slice(edge, edges[index + 1]).join(""));
  });
  return whole;
}
