// The large view of one picture, with its facts.
import { download } from "../actions/downloads.js";
import { borrow } from "../actions/references.js";
import { updateViewer, viewing, viewNeighbour } from "../actions/viewing.js";
import {
  create,
  drawFacts,
  drawList,
  find,
  isBrowserShortcut,
  isTyping,
  part,
  setText,
  setValue,
  showText,
} from "../dom.js";
import { allFacts, priceOf, titleOf } from "../facts.js";
import { state } from "../state.js";
import { closableDialog, drawOpen } from "./dialog.js";
import { drawPeople, drawPeopleBoxes } from "./people.js";
import { drawPlayer, shownPicture } from "./player.js";
import { ACTIONS, focusTile } from "./results.js";
import { drawLargeShot } from "./shot.js";

const dialog = closableDialog("#viewer");
const path = find("#path", HTMLTextAreaElement);

export function drawViewer() {
  const viewer = viewing();
  const isClosing = dialog.open && !viewer;
  const lastViewed = state.cursor;
  drawOpen(dialog, viewer !== null);
  // The browser goes back to the picture that was opened, but the user may have stepped on from it.
  if (isClosing) focusTile(lastViewed);
  drawPlayer(viewer);
  if (!viewer) return;
  const { picture, note } = viewer;
  drawLargeShot(dialog, picture, picture.box);
  find("img", HTMLImageElement, dialog).alt = picture.name;
  setText(find("#viewer-name"), titleOf(picture));
  showText(find("#viewer-price"), priceOf(picture));
  drawFacts(part(dialog, ".facts"), allFacts(picture));
  setValue(path, picture.path);
  showText(find("#viewer-note"), note);
  drawPeople(part(dialog, ".people"), picture, null);
  drawPeopleBoxes(find("#outlines"), picture);
  drawButtons(picture);
  keepFocus();
}

/** A control that goes takes the focus with it, and the dialog would no longer hear the keys. */
function keepFocus() {
  const focused = document.activeElement;
  if (!(dialog.contains(focused) && focused?.checkVisibility())) part(dialog, ".close").focus();
}

/** @param {Picture} picture */
function drawButtons({ id, item }) {
  const { results, query, status, selected } = state;
  find("#like").hidden = !results?.ranked;
  find("#like").ariaPressed = String(query.like.includes(item));
  find("#unlike").hidden = !results?.ranked;
  find("#download").hidden = !status.downloads;
  find("#select").hidden = !status.downloads;
  find("#select").ariaPressed = String(selected.includes(id));
  find("#respects").hidden = !status.steering;
  drawList(find("#respects .pills"), status.respects, (respect) => respect, makeRespect);
}

/** @param {string} respect */
function makeRespect(respect) {
  const button = create("button", { type: "button", className: "pill" }, respect);
  onClick(button, ({ item }) => borrow(respect, item));
  return button;
}

/**
 * @param {HTMLElement} button
 * @param {(picture: Picture) => void} action Gets the picture on show.
 */
function onClick(button, action) {
  button.addEventListener("click", () => {
    const picture = shownPicture();
    if (picture) action(picture);
  });
}

for (const name of ["use", "add", "like", "unlike", "select"]) onClick(find(`#${name}`), ACTIONS[name]);
onClick(find("#download"), ({ id }) => download([id]));
find("#previous").addEventListener("click", () => viewNeighbour(-1));
find("#next").addEventListener("click", () => viewNeighbour(1));
find("#copy").addEventListener("click", () => {
  // navigator.clipboard does not exist on a plain http:// address other than loopback.
  path.select();
  updateViewer({ note: document.execCommand("copy") ? "Copied." : "Press Ctrl-C to copy it." });
  find("#copy").focus();
});
dialog.addEventListener("keydown", (event) => {
  if (isBrowserShortcut(event) || isTyping(event)) return;
  if (event.key === "ArrowLeft") viewNeighbour(-1);
  if (event.key === "ArrowRight") viewNeighbour(1);
  if (event.key === "d") find("#download").click();
});
