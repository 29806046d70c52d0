// Runs the state's query, and reads on through its results. A newer search abandons an older one.
import { fromAddress, toAddress } from "../address.js";
import * as api from "../api.js";
import { closeDialog, currentPlace, pushAddress, replaceAddress } from "../history.js";
import { draftOf, idsOf, NO_FEEDBACK, withIds } from "../query.js";
import { IDLE, showError, state, update } from "../state.js";
import { assist } from "./assistant.js";
import { loadResults } from "./paging.js";
import { awaitsPeople, findReferencesPeople, isPersonSearch, undecided } from "./people.js";

/** @type {Place} */
const TOP = { shown: 0, scroll: 0 };

let controller = new AbortController();

/**
 * Searches for what the fields hold, with these changes.
 * @param {Partial<Query>} changes
 * @param {Place} place Where the page is to be afterwards.
 */
export function go(changes = {}, place = TOP) {
  const query = { ...typedQuery(), ...changes };
  const where = changes.where ?? state.draft.where;
  closeDialog();
  pushAddress(toAddress(query));
  update({ query, draft: { ...state.draft, keep: query.keep, where, caption: null }, unfolded: [] });
  if (place === TOP) update({ cursor: "" });
  run(place);
}

/** @param {Place} place */
export function showAddress(place = TOP) {
  const query = fromAddress(location.search, state.status);
  update({ query, draft: draftOf(query), unfolded: [] });
  run(place);
}

/** Searches again, and leaves the fields and the scrolling to the user. */
export function refresh() {
  run({ shown: currentPlace().shown });
}

/** @returns {Query} */
function typedQuery() {
  const { query, draft, assistant } = state;
  const text = draft.text.trim();
  const avoid = draft.avoid
    .split(",")
    .map((thing) => thing.trim())
    .filter(Boolean);
  const typed = { ...query, text, avoid, keep: draft.keep };
  if (text !== query.text) return { ...typed, ...NO_FEEDBACK };
  if (draft.caption === null) return typed;
  const caption = draft.caption.trim();
  const reference_caption = (query.caption ?? assistant.caption)?.reference_caption ?? "";
  return { ...typed, caption: caption ? { caption, reference_caption } : null };
}

/** @param {{ shown: number, scroll?: number }} place Without `scroll`, the page stays where it is. */
async function run({ shown, scroll }) {
  controller.abort();
  controller = new AbortController();
  const { signal } = controller;
  update({ searching: true, stale: false, error: "", assistant: IDLE });
  try {
    await lookUpPictures(signal);
    const peopleFound = findReferencesPeople();
    // The search would run the detector too, beside this.
    if (awaitsPeople()) await peopleFound;
    signal.throwIfAborted();
    await loadResults(shown, signal);
  } catch (error) {
    if (signal.aborted) return;
    update({ searching: false, results: null });
    // The server lists the people's boxes as numbers, where the page offers their pictures.
    if (!(isPersonSearch() && undecided())) showError(error);
    return;
  }
  if (signal.aborted) return;
  update({ searching: false });
  if (scroll !== undefined) scrollTo(0, scroll);
  if (state.results?.ranked && state.results.pictures.length) await assist(signal);
}

/**
 * Learns what the query's pictures look like, and follows those that have been renamed.
 * @param {AbortSignal} signal
 */
async function lookUpPictures(signal) {
  const ids = idsOf(state.query).slice(0, api.MAX_TOP);
  const pictures = await api.pictures(ids, signal);
  /** @param {string} id */
  const newId = (id) => pictures[ids.indexOf(id)]?.item ?? id;
  const query = withIds(state.query, newId);
  if (ids.some((id) => newId(id) !== id)) replaceAddress(toAddress(query));
  update({ query, named: new Map(ids.map((id, place) => [newId(id), pictures[place]])) });
}
