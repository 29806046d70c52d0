// Text reaches the page only as textContent or an attribute, so it can never become markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export const copyOf = (template) => $(template).content.firstElementChild.cloneNode(true);

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export async function call(path, { json, ...options } = {}) {
  if (json) {
    Object.assign(options, { method: "POST", body: JSON.stringify(json), headers: { "content-type": "application/json" } });
  }
  const response = await fetch(`/api/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("Cannot reach the server. Is square serve still running?");
  });
  if (response.ok) return response.json();
  const reply = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw new Error(reply.error);
}

export function showError(error) {
  if (error?.name === "AbortError") return;
  $("#error").textContent = error?.message ?? "";
  $("#error").hidden = !error;
}

// The column that names the file would only repeat it.
export const filled = ({ columns, name }) =>
  Object.entries(columns).filter(([, value]) => ![null, "", name, name.split("/").pop()].includes(value));

export function describe(target, pairs) {
  const cell = (tag, text) => Object.assign(document.createElement(tag), { textContent: text, title: text });
  const words = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : String(value));
  target.replaceChildren(...pairs.flatMap(([name, value]) => [cell("dt", name), cell("dd", words(value))]));
}

export const canMark = (picture) => Boolean(picture.first_rank || picture.liked);
