// Requests to the server, with its key if it has one.

const dialog = document.getElementById("key-dialog");
const field = document.getElementById("key");
let key = withStorage((storage) => storage.getItem("key"));
let asking = null;

/** A browser that blocks storage throws. The key then lasts only until the page is loaded again. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export function usesKey() {
  return Boolean(key);
}

/** Resolves to whether a key was given. Requests that are refused together share one question. */
function askForKey() {
  asking ??= new Promise((resolve) => {
    document.getElementById("key-refused").hidden = !key;
    dialog.returnValue = field.value = "";
    dialog.onclose = () => {
      key = dialog.returnValue === "use" ? field.value.trim() : "";
      withStorage((storage) => storage.setItem("key", key));
      field.value = "";
      asking = null;
      resolve(Boolean(key));
    };
    dialog.showModal();
  });
  return asking;
}

/** The reply, or an Error with a message for the user. */
export async function request(path, options = {}) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const reply = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server did not answer. Check that zoo serve is still running, and try again.");
  });
  if (reply.status === 401) {
    if (await askForKey()) return request(path, options);
    throw new Error("This server needs a key. Try again to enter it.");
  }
  if (!reply.ok) {
    // A proxy's error is not JSON.
    const { error } = await reply.json().catch(() => ({}));
    throw new Error(error ?? `The server answered with status ${reply.status}. Try again in a moment.`);
  }
  return reply;
}

function modelPath(model) {
  return `models/${encodeURIComponent(model.name)}`;
}

export function runAddress(model) {
  return new URL(`${modelPath(model)}/run`, location.href).href;
}

export async function listModels() {
  return (await (await request("models")).json()).models;
}

export async function describe(model) {
  return (await request(modelPath(model))).json();
}

export async function run(model, body, signal) {
  const headers = { "Content-Type": "application/json" };
  return (await request(runAddress(model), { method: "POST", headers, body: JSON.stringify(body), signal })).json();
}
