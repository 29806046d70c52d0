// The dialog in which a box is dragged over a reference.
import { $ } from "./common.js";
import { placeFrame, WHOLE } from "./query.js";
import { openDialog } from "./trail.js";

const LEAST = 0.02;
const STEP = 0.05;
const area = $("#area");
let box;
let onChosen;

const within = (value) => Math.min(1, Math.max(0, value));

function draw(sides) {
  const [left, top, right, bottom] = sides;
  if (right - left < LEAST || bottom - top < LEAST) return;
  box = sides;
  placeFrame($(".frame", area), box);
}

export function pointAt(id, current, handler) {
  onChosen = handler;
  $("img", area).src = `/api/image?${new URLSearchParams({ id, size: "large" })}`;
  draw(current.split(",").map(Number));
  openDialog($("#pointing"));
}

function spot({ clientX, clientY }) {
  const { left, top, width, height } = area.getBoundingClientRect();
  return [within((clientX - left) / width), within((clientY - top) / height)];
}

area.onpointerdown = (event) => {
  const [startX, startY] = spot(event);
  area.setPointerCapture(event.pointerId);
  area.onpointermove = (move) => {
    const [x, y] = spot(move);
    draw([Math.min(x, startX), Math.min(y, startY), Math.max(x, startX), Math.max(y, startY)]);
  };
};
area.onlostpointercapture = () => (area.onpointermove = null);

// Arrows move the bottom right corner, and with Shift the top left one.
area.onkeydown = (event) => {
  const move = { ArrowLeft: [0, -STEP], ArrowRight: [0, STEP], ArrowUp: [1, -STEP], ArrowDown: [1, STEP] }[event.key];
  if (event.key === "Enter") $("#use-part").click();
  else if (move) draw(box.map((side, n) => (n === move[0] + (event.shiftKey ? 0 : 2) ? within(side + move[1]) : side)));
  else return;
  event.preventDefault();
};

function choose(chosen) {
  $("#pointing").close("used");
  onChosen(chosen);
}
$("#use-part").onclick = () => choose(box.map((side) => Number(side.toFixed(3))).join(","));
$("#use-whole").onclick = () => choose(WHOLE);
