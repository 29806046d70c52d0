// Looks more closely at the results.
import { openDialog } from "../history.js";
import { frameOf } from "../query.js";
import { shownPictures, state, update } from "../state.js";
import { loadMore } from "./paging.js";
import { findPeople } from "./people.js";

/** @param {Picture} picture */
export function view(picture) {
  openDialog({ kind: "viewer", picture, video: "off", note: "" });
  update({ cursor: picture.key });
  findPeople(frameOf(picture));
}

/** The large view's state, if it is open. */
export function viewing() {
  return state.dialog?.kind === "viewer" ? state.dialog : null;
}

/** @param {Partial<Viewer>} changes */
export function updateViewer(changes) {
  const viewer = viewing();
  if (viewer) update({ dialog: { ...viewer, ...changes } });
}

/** @param {number} step 1 for the next picture, and -1 for the one before. */
export async function viewNeighbour(step) {
  const neighbour = () => {
    const pictures = shownPictures();
    const place = pictures.findIndex(({ key }) => key === viewing()?.picture.key);
    return pictures[place + step];
  };
  if (!neighbour() && step > 0) await loadMore();
  if (viewing() && neighbour()) view(neighbour());
}

/** @param {Picture} picture */
export function toggleCopies({ key, others }) {
  if (!others?.length) return;
  const rest = state.unfolded.filter((other) => other !== key);
  update({ unfolded: state.unfolded.includes(key) ? rest : [...rest, key] });
}
