// Changes which pictures a search starts from.
import { closeDialog } from "../history.js";
import { isSearch, NO_FEEDBACK } from "../query.js";
import { state, update, updateDraft } from "../state.js";
import { go } from "./search.js";

/**
 * @param {string} id
 * @returns {Reference}
 */
export function referenceTo(id) {
  return { id, box: null, at: null };
}

/**
 * @param {Reference[]} references
 * @param {Partial<Query>} changes
 */
function setReferences(references, changes = {}) {
  const distinct = new Map(references.map((reference) => [JSON.stringify(reference), reference]));
  const limit = state.status.limits.reference;
  if (distinct.size > limit) {
    closeDialog();
    update({ error: `A search takes at most ${limit} pictures.` });
    return;
  }
  go({ references: [...distinct.values()], ...NO_FEEDBACK, ...changes });
}

/** The change that the words asked for has been made, so the next one starts from nothing. */
export function clearUsedText() {
  const { query, draft } = state;
  if (isSearch(query) && draft.text.trim() === query.text) updateDraft({ text: "" });
}

/** @param {Reference[]} references */
export function replaceReferences(references) {
  setReferences(references, { keep: "", borrow: {} });
}

/** @param {Reference} reference */
export function startFrom(reference) {
  clearUsedText();
  replaceReferences([reference]);
}

/** @param {Reference[]} references */
export function addReferences(references) {
  setReferences([...state.query.references, ...references]);
}

/**
 * @param {number} place
 * @param {Reference | null} reference Null removes the one at that place.
 */
export function changeReference(place, reference) {
  const { references } = state.query;
  setReferences(reference ? references.with(place, reference) : references.toSpliced(place, 1));
}

/**
 * @param {string} respect
 * @param {string | null} id Null ends the borrowing of that respect.
 */
export function borrow(respect, id) {
  const others = Object.entries(state.query.borrow).filter(([other]) => other !== respect);
  go({ borrow: Object.fromEntries(id ? [...others, [respect, id]] : others), caption: null });
}
