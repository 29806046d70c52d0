// The dialog in which a box is dragged over a reference.
import { changeReference } from "../actions/references.js";
import { find, part } from "../dom.js";
import { WHOLE } from "../query.js";
import { state, update } from "../state.js";
import { closableDialog, drawOpen } from "./dialog.js";
import { drawPeople } from "./people.js";
import { drawLargeShot } from "./shot.js";

// A box's shortest side, and how far an arrow key moves a corner, as fractions of the picture.
const LEAST = 0.02;
const STEP = 0.05;
/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-STEP, 0], ArrowRight: [STEP, 0], ArrowUp: [0, -STEP], ArrowDown: [0, STEP] };

const dialog = closableDialog("#pointer");
const area = find("#area");
let dragStart = [0, 0];

const pointing = () => (state.dialog?.kind === "pointer" ? state.dialog : null);

export function drawPointer() {
  const pointer = pointing();
  drawOpen(dialog, pointer !== null);
  if (!pointer) return;
  drawLargeShot(area, pointer.picture, pointer.box);
  drawPeople(part(dialog, ".people"), pointer.picture, pointer.place);
}

/** @param {Box} sides They may reach beyond the picture. */
function setBox(sides) {
  const [left, top, right, bottom] = sides.map((side) => Number(Math.min(1, Math.max(0, side)).toFixed(3)));
  const pointer = pointing();
  if (!pointer || right - left < LEAST || bottom - top < LEAST) return;
  update({ dialog: { ...pointer, box: [left, top, right, bottom] } });
}

/** @param {PointerEvent} event */
function spotOf({ clientX, clientY }) {
  const { left, top, width, height } = area.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height];
}

/** @param {Box} box */
function use(box) {
  const pointer = pointing();
  if (!pointer) return;
  const reference = state.query.references[pointer.place];
  changeReference(pointer.place, { ...reference, box: box.join() === WHOLE.join() ? null : box });
}

const usePart = () => use(pointing()?.box ?? WHOLE);

area.addEventListener("pointerdown", (event) => {
  dragStart = spotOf(event);
  area.setPointerCapture(event.pointerId);
});
area.addEventListener("pointermove", (event) => {
  if (!area.hasPointerCapture(event.pointerId)) return;
  const [startX, startY] = dragStart;
  const [x, y] = spotOf(event);
  setBox([Math.min(x, startX), Math.min(y, startY), Math.max(x, startX), Math.max(y, startY)]);
});
area.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && !(event.key in ARROWS)) return;
  event.preventDefault();
  if (event.key === "Enter") {
    usePart();
    return;
  }
  const [x, y] = ARROWS[event.key];
  const [left, top, right, bottom] = pointing()?.box ?? WHOLE;
  setBox(event.shiftKey ? [left + x, top + y, right, bottom] : [left, top, right + x, bottom + y]);
});
find("#use-part").addEventListener("click", usePart);
find("#use-whole").addEventListener("click", () => use(WHOLE));
