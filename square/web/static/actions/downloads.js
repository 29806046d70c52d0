// Selects pictures and downloads their files. The selection lasts as long as the browser's tab.
import * as api from "../api.js";
import { create } from "../dom.js";
import { count } from "../format.js";
import { refuse } from "../history.js";
import { showError, state, update } from "../state.js";

// Another folder may be served at this address later.
const storageKey = () => `selected in ${state.status.name}`;

/** @param {string[]} selected */
export function setSelection(selected) {
  update({ selected });
  sessionStorage.setItem(storageKey(), JSON.stringify(selected));
}

export function restoreSelection() {
  update({ selected: JSON.parse(sessionStorage.getItem(storageKey()) ?? "[]") });
  followSelection().catch(showError);
}

/** @param {string} id */
export function toggleSelected(id) {
  const { selected, status } = state;
  if (!status.downloads) return;
  if (selected.includes(id)) setSelection(selected.filter((other) => other !== id));
  else if (selected.length < api.MAX_TOP) setSelection([...selected, id]);
  else refuse(`One download takes at most ${api.MAX_TOP} pictures.`);
}

/** Follows selected files that have been renamed. Deleted ones stay, so that the download names them. */
export async function followSelection() {
  const ids = state.selected;
  const pictures = await api.pictures(ids);
  const followed = state.selected.map((id) => pictures[ids.indexOf(id)]?.id ?? id);
  setSelection([...new Set(followed)]);
}

/**
 * Downloads those that are still there, and names the others.
 * @param {string[]} ids
 */
export async function download(ids) {
  if (!state.status.downloads) return;
  try {
    const pictures = await api.pictures(ids);
    const present = pictures.flatMap((picture) => picture?.id ?? []);
    const gone = ids.filter((_, place) => !pictures[place]);
    if (present.length) create("a", { href: api.originalsAddress(present), download: "" }).click();
    if (!gone.length) return;
    setSelection(state.selected.filter((id) => !gone.includes(id)));
    refuse(`Left out ${count(gone.length, "picture")} no longer in the folder: ${gone.join(", ")}`);
  } catch (error) {
    if (error instanceof Error) refuse(error.message);
  }
}
