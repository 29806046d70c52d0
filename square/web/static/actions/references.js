// Changes which pictures a search starts from.
import { refuse } from "../history.js";
import { isSearch, NO_FEEDBACK } from "../query.js";
import { state, updateDraft } from "../state.js";
import { isPersonSearch } from "./people.js";
import { go } from "./search.js";

/**
 * @param {Reference[]} references
 * @param {Partial<Query>} changes
 */
function setReferences(references, changes = {}) {
  const distinct = new Map(references.map((reference) => [JSON.stringify(reference), reference]));
  const limit = state.status.limits.reference;
  if (distinct.size > limit) {
    refuse(`A search takes at most ${limit} pictures.`);
    return;
  }
  go({ references: [...distinct.values()], ...NO_FEEDBACK, ...changes });
}

/** The change that the words asked for has been made, so the next one starts from nothing. */
export function clearUsedText() {
  const { query, draft } = state;
  if (isSearch(query) && draft.text.trim() === query.text) updateDraft({ text: "" });
}

/**
 * @param {Reference[]} references
 * @param {Partial<Query>} [changes]
 */
export function replaceReferences(references, changes = {}) {
  // What was borrowed before there was a search is meant for this one.
  const borrow = isSearch(state.query) ? {} : state.query.borrow;
  setReferences(references, { keep: "", borrow, ...changes });
}

/**
 * @param {Reference} reference
 * @param {Partial<Query>} [changes]
 */
export function startFrom(reference, changes = {}) {
  clearUsedText();
  replaceReferences([reference], changes);
}

/**
 * Only a person task searches the people one by one, so choosing a person chooses that task.
 * @param {Reference} person
 * @param {number | null} place That of the reference to narrow down. Null starts a new search.
 */
export function choosePerson(person, place) {
  const changes = isPersonSearch() ? {} : { task: "person" };
  if (place === null) startFrom(person, changes);
  else setReferences(state.query.references.with(place, person), changes);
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
