// The browser's history. Each search is an entry, and so is an open dialog, so that Back closes it.
import { state, update } from "./state.js";

// Going back takes a moment, and whatever else is to be written must wait for it.
let writes = Promise.resolve();
/** @type {(() => void) | null} */
let onBack = null;
let shownAddress = "";

const currentAddress = () => location.pathname + location.search;

/** @param {() => void | Promise<void>} write */
function inTurn(write) {
  writes = writes.then(write).catch(reportError);
}

/** @returns {Place} */
export function currentPlace() {
  return { shown: state.results?.pictures.length ?? 0, scroll: scrollY };
}

function rememberPlace(place = currentPlace()) {
  inTurn(() => history.replaceState({ ...history.state, place }, ""));
}

/** @param {(place?: Place) => void} arrive Shows the address: now, and after each Back or Forward. */
export function followHistory(arrive) {
  const showAddress = () => {
    shownAddress = currentAddress();
    arrive(history.state?.place);
  };
  history.scrollRestoration = "manual";
  addEventListener("popstate", () => {
    if (onBack) {
      onBack();
      onBack = null;
      return;
    }
    update({ dialog: null });
    if (currentAddress() !== shownAddress) showAddress();
  });
  for (const type of ["scrollend", "pagehide"]) {
    addEventListener(type, () => {
      if (!state.searching) rememberPlace();
    });
  }
  showAddress();
}

/** @param {string} address */
export function pushAddress(address) {
  rememberPlace();
  inTurn(() => {
    if (address !== currentAddress()) history.pushState(null, "", address);
    shownAddress = currentAddress();
  });
}

/** @param {string} address */
export function replaceAddress(address) {
  inTurn(() => {
    history.replaceState(history.state, "", address);
    shownAddress = currentAddress();
  });
}

/** @param {Dialog} dialog */
export function openDialog(dialog) {
  if (!state.dialog) {
    rememberPlace();
    inTurn(() => history.pushState({ ...history.state, dialog: true }, ""));
  }
  update({ dialog });
}

/**
 * Says why something was not done. An open dialog would cover the message.
 * @param {string} error
 */
export function refuse(error) {
  closeDialog();
  update({ error });
}

export function closeDialog() {
  if (!state.dialog) return;
  update({ dialog: null });
  inTurn(async () => {
    if (!history.state?.dialog) return;
    await new Promise((resolve) => {
      onBack = () => resolve(null);
      history.back();
    });
  });
}
