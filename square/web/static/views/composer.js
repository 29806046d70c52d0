// The query's pictures and its text.
import { borrow, changeReference } from "../actions/references.js";
import { go } from "../actions/search.js";
import { addFiles } from "../actions/uploads.js";
import {
  drawList,
  find,
  fromTemplate,
  isBrowserShortcut,
  isTyping,
  part,
  setValue,
  showText,
} from "../dom.js";
import { fileName, momentOf } from "../facts.js";
import { openDialog } from "../history.js";
import { WHOLE } from "../query.js";
import { state, updateDraft } from "../state.js";
import { drawSmallShot } from "./shot.js";

const text = find("#text", HTMLInputElement);
const files = find("#files", HTMLInputElement);
const hasMouse = matchMedia("(hover: hover)");

export function drawComposer() {
  const { query, draft, uploading, status } = state;
  const references = [...query.references.entries()];
  const borrowed = Object.entries(query.borrow);
  drawList(find("#references"), references, ([place, { id }]) => [place, id], makeReference, drawReference);
  drawList(find("#borrowed"), borrowed, (pair) => pair, makeBorrowed, drawBorrowed);
  find("#pick").ariaBusy = String(uploading > 0);
  setValue(text, draft.text);
  text.placeholder = references.length ? "Like this, but…" : invitation();
  document.title = [query.text, status.name, "square"].filter(Boolean).join(" · ");
}

const invitation = () => (hasMouse.matches ? "Describe a picture, or drop one here" : "Describe a picture");

/** @param {[number, Reference]} entry */
function makeReference([place]) {
  const item = fromTemplate("#chosen");
  part(item, ".remove").addEventListener("click", () => changeReference(place, null));
  part(item, ".point").addEventListener("click", () => {
    const { id, box } = state.query.references[place];
    const picture = state.named.get(id);
    if (picture) openDialog({ kind: "pointer", place, picture, box: box ?? picture.box ?? WHOLE });
  });
  return item;
}

/** @param {[string, string]} entry */
function makeBorrowed([respect]) {
  const item = fromTemplate("#chosen");
  part(item, ".remove").addEventListener("click", () => borrow(respect, null));
  find(".point", HTMLButtonElement, item).disabled = true;
  return item;
}

/** @type {(item: HTMLElement, entry: [number, Reference]) => void} */
const drawReference = (item, [, { id, box }]) => drawChosen(item, id, box, "");

/** @type {(item: HTMLElement, entry: [string, string]) => void} */
const drawBorrowed = (item, [respect, id]) => drawChosen(item, id, null, respect);

/**
 * @param {HTMLElement} item
 * @param {string} id
 * @param {Box | null} box
 * @param {string} respect What is borrowed from it, if it is no reference.
 */
function drawChosen(item, id, box, respect) {
  const picture = state.named.get(id);
  const name = picture ? fileName(picture) : id;
  const point = part(item, ".point");
  if (picture) drawSmallShot(item, picture, box ?? picture.box);
  part(item, ".shot").hidden = !picture;
  showText(part(item, ".moment"), respect || (picture ? momentOf(picture) : ""));
  point.title = respect ? `The ${respect} of ${name}` : `Point at a part of ${name}`;
  point.ariaLabel = point.title;
  part(item, ".remove").ariaLabel = `Remove ${name}`;
}

/** After a new picture, the words come next. On a phone, this would raise the keyboard over the results. */
export function inviteText() {
  if (hasMouse.matches) text.focus();
}

// Whatever was typed while the scripts were loading.
updateDraft({ text: text.value });

find("#query").addEventListener("submit", (event) => {
  event.preventDefault();
  go();
  // A phone's keyboard would cover the results.
  if (!hasMouse.matches && document.activeElement instanceof HTMLInputElement) document.activeElement.blur();
});
text.addEventListener("input", () => updateDraft({ text: text.value }));
find("#pick").addEventListener("click", () => files.click());
files.addEventListener("change", () => {
  addFiles([...(files.files ?? [])]);
  // Otherwise the same file could not be picked twice.
  files.value = "";
  inviteText();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || isTyping(event) || isBrowserShortcut(event) || state.dialog) return;
  event.preventDefault();
  text.focus();
  text.select();
});
