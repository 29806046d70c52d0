// The browser's history. Each search is an entry, and so is an open dialog, so that Back closes it.
import { $ } from "./common.js";

let closing = Promise.resolve();
let closed = null;
let shownAddress = null;
let place = () => ({});

const address = () => location.pathname + location.search;

// `where` gives the scroll position and the like. `onArrive` shows another search.
export function follow(where, onArrive) {
  place = where;
  shownAddress = address();
  history.scrollRestoration = "manual";
  onpopstate = ({ state }) => {
    if (closed) return closed();
    $("dialog[open]")?.close("back");
    if (address() !== shownAddress) onArrive(state);
    shownAddress = address();
  };
  onpagehide = remember;
  addEventListener("scrollend", remember);
}

export function remember() {
  history.replaceState({ ...history.state, ...place() }, "");
}

export async function advance(next) {
  await closing;
  if (history.state?.dialog) {
    // The search that a dialog leads to takes the dialog's entry.
    history.replaceState(null, "", next);
  } else if (next !== address()) {
    remember();
    history.pushState(null, "", next);
  }
  shownAddress = address();
}

export function openDialog(dialog) {
  if (dialog.open) return;
  dialog.returnValue = "";
  dialog.showModal();
  closing.then(() => {
    remember();
    history.pushState({ ...history.state, dialog: true }, "");
  });
}

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.onclick = (event) => event.target === dialog && dialog.close("");
  dialog.addEventListener("close", () => {
    if (dialog.returnValue || !history.state?.dialog) return;
    closing = new Promise((resolve) => (closed = resolve)).then(() => (closed = null));
    history.back();
  });
}
