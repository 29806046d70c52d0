// Keeps the page in step with the folder, which the server may be indexing or watching.
import * as api from "../api.js";
import { state, update } from "../state.js";
import { followSelection } from "./downloads.js";
import { refresh } from "./search.js";

// Between two looks at the status, in milliseconds.
const PAUSE = { indexing: 700, ready: 2000, failed: 2000 };

/** @param {() => void} onFirstStatus */
export async function poll(onFirstStatus) {
  let isFirst = true;
  while (true) {
    const before = state.status;
    try {
      const status = await api.status();
      update({ status, offline: "" });
      if (isFirst) onFirstStatus();
      else followFolder(before, status);
      isFirst = false;
      await updateLists(status);
      if (status.removed !== before.removed) await followSelection();
    } catch (error) {
      if (error instanceof Error) update({ offline: error.message });
    }
    await new Promise((resolve) => setTimeout(resolve, PAUSE[state.status.state]));
  }
}

// The status that the folders and facets were fetched for.
let listed = "";

/** @param {Status} status */
async function updateLists({ version, images }) {
  // During a long import, they are fetched whenever the number of pictures has doubled.
  const current = `${version} ${Math.floor(Math.log2(images))}`;
  if (current === listed) return;
  const [folders, facets] = await Promise.all([api.folders(), api.facets()]);
  listed = current;
  update({ folders, facets });
}

/**
 * New pictures do not move results that the user is looking at. But those that have gone must leave, and
 * "nothing matches" must not outlast its truth.
 * @param {Status} before
 * @param {Status} now
 */
function followFolder(before, now) {
  // The server's first look at the folder often finds nothing new.
  const updated = now.version !== before.version && (before.version > 0 || now.total > 0);
  if (now.removed !== before.removed) refresh();
  else if (updated || now.images !== before.images) update({ stale: true });
  if (state.stale && !state.searching && mayMove(now)) refresh();
}

/** @param {Status} status */
function mayMove(status) {
  const { results } = state;
  if (!results?.pictures.length || results.nothingFits) return true;
  if (results.ranked) return false;
  return status.state !== "indexing" || (results.next === null && results.pictures.length < api.MAX_TOP);
}
