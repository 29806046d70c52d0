// Finds the people in a picture, so that one of them can become the reference.
import * as api from "../api.js";
import { state, update } from "../state.js";

/**
 * Asks once for each picture. One that the detector cannot read offers nobody.
 * @param {string} id That of a picture or a frame.
 */
export async function findPeople(id) {
  if (!state.status.people || state.people.has(id)) return;
  const boxes = await api.people(id).catch(() => null);
  if (boxes) update({ people: new Map(state.people).set(id, boxes) });
}

export function findReferencesPeople() {
  return Promise.all(state.query.references.map(({ id }) => findPeople(id)));
}

export function isPersonSearch() {
  return (state.query.task || state.status.task).startsWith("person");
}

/** Whether the search must know who is in a reference, and does not yet. */
export function awaitsPeople() {
  const { status, query, people } = state;
  return status.people && isPersonSearch() && query.references.some(({ id, box }) => !box && !people.has(id));
}

/** The first reference that shows several people, of whom none has been chosen. */
export function undecided() {
  for (const [place, { id, box }] of state.query.references.entries()) {
    const picture = state.named.get(id);
    const boxes = state.people.get(id) ?? [];
    if (picture && !box && boxes.length > 1) return { place, picture, boxes };
  }
  return null;
}
