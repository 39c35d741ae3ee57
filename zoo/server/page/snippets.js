// The Python and the curl command that repeat a request.

import { runAddress, usesKey } from "./api.js";
import { choice, element } from "./dom.js";

const KEY_VARIABLE = "ZOO_SERVE_KEY";
// These would act on a terminal, or reorder the code on the screen.
const CONTROLS = /[\u007f-\u009f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]/g;
const STRING = /("(?:[^"\\\n]|\\.)*")/;
let preferred = "Python";

/** JSON with spaces. Python reads it too, if `boolean` writes True and False. */
function literal(value, boolean = String) {
  const inner = (each) => literal(each, boolean);
  if (typeof value === "boolean") return boolean(value);
  if (Array.isArray(value)) return `[${value.map(inner).join(", ")}]`;
  if (typeof value === "object")
    return `{${Object.entries(value)
      .map((pair) => pair.map(inner).join(": "))
      .join(", ")}}`;
  return JSON.stringify(value).replace(CONTROLS, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function python(value) {
  return literal(value, (flag) => (flag ? "True" : "False"));
}

function shell(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function withLibrary(model, lines) {
  return ["import zoo", "", `model = zoo.load(${python(model.name)})`, ...lines].join("\n");
}

function withUrllib(model, body) {
  const authorization = usesKey() ? `, "Authorization": "Bearer " + os.environ["${KEY_VARIABLE}"]` : "";
  return [
    "import json",
    ...(usesKey() ? ["import os"] : []),
    "from urllib.request import Request, urlopen",
    "",
    `body = ${python(body)}`,
    `headers = {"Content-Type": "application/json"${authorization}}`,
    `request = Request(${python(runAddress(model))}, json.dumps(body).encode(), headers)`,
    "print(json.load(urlopen(request)))",
  ].join("\n");
}

function withCurl(model, body) {
  return [
    `curl ${shell(runAddress(model))}`,
    ...(usesKey() ? [`--header "Authorization: Bearer $${KEY_VARIABLE}"`] : []),
    "--header 'Content-Type: application/json'",
    `--data ${shell(literal(body))}`,
  ].join(" \\\n  ");
}

/** Each string is isolated, so that Arabic in it does not pull the arguments after it to its left. */
export function codeBlock(code) {
  const parts = code.split(STRING).map((part, index) => (index % 2 ? element("bdi", { dir: "ltr" }, part) : part));
  return element("pre", { dir: "ltr", translate: "no" }, element("code", {}, parts));
}

async function copy(block, status) {
  try {
    await navigator.clipboard.writeText(block.textContent);
    status.textContent = "Copied.";
  } catch {
    // Browsers keep the clipboard from a page that is neither local nor HTTPS.
    getSelection().selectAllChildren(block);
    status.textContent = "Selected, for you to copy.";
  }
}

/** `lines` do the same with the loaded model. The server keeps its paths to itself, so only a catalogue name can be loaded. */
export function snippets(model, body, lines) {
  const code = {
    ...(lines && model.source === "catalogue"
      ? { Python: withLibrary(model, lines), "Python over HTTP": withUrllib(model, body) }
      : { Python: withUrllib(model, body) }),
    curl: withCurl(model, body),
  };
  const first = preferred in code ? preferred : "Python";
  const shown = element("div", {}, codeBlock(code[first]));
  const status = element("span", { class: "muted", role: "status" });
  const choose = (name) => {
    preferred = name;
    status.textContent = "";
    shown.replaceChildren(codeBlock(code[name]));
  };
  const button = element("button", { type: "button", click: () => copy(shown, status) }, "Copy");
  return [
    element("header", {}, element("h2", {}, "The same in code"), element("div", { class: "actions" }, status, button)),
    choice(
      "Kind of code",
      Object.keys(code).map((name) => [name, name]),
      first,
      choose,
    ),
    shown,
  ];
}
