// What all dialogs share. The state says which one is open, and every way of closing one goes through it.
import { find, part } from "../dom.js";
import { closeDialog } from "../history.js";

/**
 * The dialog, made to close by its button, by Escape and by a click beside it.
 * @param {string} selector
 */
export function closableDialog(selector) {
  const dialog = find(selector, HTMLDialogElement);
  let isPressBeside = false;
  part(dialog, ".close").addEventListener("click", closeDialog);
  dialog.addEventListener("cancel", closeDialog);
  // A drag that begins inside and ends beside it is no click.
  dialog.addEventListener("pointerdown", ({ target }) => {
    isPressBeside = target === dialog;
  });
  dialog.addEventListener("click", ({ target }) => {
    if (isPressBeside && target === dialog) closeDialog();
  });
  return dialog;
}

/**
 * @param {HTMLDialogElement} dialog
 * @param {boolean} isOpen
 */
export function drawOpen(dialog, isOpen) {
  if (isOpen && !dialog.open) dialog.showModal();
  if (!isOpen && dialog.open) dialog.close();
}
