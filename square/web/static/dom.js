// Small helpers for the DOM. Text reaches the page only as a text node or an attribute, never as markup.

/**
 * The element that matches. With a `type`, it must be of that class.
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [type]
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function find(selector, type, within = document) {
  const element = within.querySelector(selector);
  if (!(element instanceof (type ?? HTMLElement))) throw new Error(`The page has no ${selector}.`);
  return /** @type {T} */ (element);
}

/**
 * @param {ParentNode} within
 * @param {string} selector
 */
export function part(within, selector) {
  return find(selector, HTMLElement, within);
}

/** @param {string} selector The template's. */
export function fromTemplate(selector) {
  const { content } = find(selector, HTMLTemplateElement);
  return document.importNode(part(content, "*"), true);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function create(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/**
 * Writing the same text again would drop the user's selection, and make a screen reader repeat it.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Shows an element with this text, or hides it if there is none.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function showText(element, text) {
  setText(element, text);
  element.hidden = !text;
}

/**
 * Writing the same value again would move the caret.
 * @param {{ value: string }} field
 * @param {string} value
 */
export function setValue(field, value) {
  if (field.value !== value) field.value = value;
}

/**
 * Writing the same address again would load it again.
 * @param {HTMLImageElement | HTMLVideoElement} media
 * @param {string} address
 */
export function setSource(media, address) {
  if (!address) media.removeAttribute("src");
  else if (media.getAttribute("src") !== address) media.src = address;
}

/** @type {WeakMap<Element, string>} */
const keys = new WeakMap();

/**
 * Gives `list` one child for each entry. A child whose key stays is kept, and with it the focus.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} entries
 * @param {(entry: T) => unknown} keyOf
 * @param {(entry: T) => HTMLElement} make Gives a new child, with all that follows from its key.
 * @param {(child: HTMLElement, entry: T) => void} [redraw] Brings the rest of any child up to date.
 */
export function drawList(list, entries, keyOf, make, redraw) {
  const old = /** @type {HTMLElement[]} */ ([...list.children]);
  const unused = new Map(old.map((child) => [keys.get(child), child]));
  const children = entries.map((entry) => {
    const key = JSON.stringify(keyOf(entry));
    const child = unused.get(key) ?? make(entry);
    unused.delete(key);
    keys.set(child, key);
    redraw?.(child, entry);
    return child;
  });
  const kept = new Set(children);
  for (const child of old) if (!kept.has(child)) child.remove();
  let next = list.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else list.insertBefore(child, next);
  }
}

/**
 * @param {HTMLSelectElement} select
 * @param {[string, string][]} choices Each has a value and a label.
 * @param {string} chosen An address may name one that is not among them.
 */
export function drawSelect(select, choices, chosen) {
  const isListed = choices.some(([value]) => value === chosen);
  const all = isListed ? choices : [...choices, [chosen, chosen]];
  drawList(
    select,
    all,
    (choice) => choice,
    ([value, label]) => new Option(label, value),
  );
  setValue(select, chosen);
}

/**
 * @param {HTMLElement} list A `dl`.
 * @param {[string, string][]} facts Each has a name and a value.
 */
export function drawFacts(list, facts) {
  drawList(
    list,
    facts,
    (fact) => fact,
    ([name, value]) => create("div", {}, create("dt", {}, name), create("dd", { dir: "auto" }, value)),
  );
}

/** @param {KeyboardEvent} event */
export function isBrowserShortcut(event) {
  return event.altKey || event.ctrlKey || event.metaKey;
}

/** @param {KeyboardEvent} event */
export function isTyping({ target }) {
  return target instanceof Element && target.matches("input, textarea, select, video");
}
