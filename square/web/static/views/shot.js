// A picture with a box on it. A `.shot` has its picture's proportions, so that fractions of it are true.
import { closeUp } from "../closeup.js";
import { find, setSource } from "../dom.js";

// An image's load event does not bubble, but it can be captured.
document.addEventListener("load", fitShot, { capture: true });

/** @param {Event} event */
function fitShot({ target }) {
  if (!(target instanceof HTMLImageElement && target.parentElement?.matches(".shot"))) return;
  target.parentElement.style.setProperty("--ratio", String(target.naturalWidth / target.naturalHeight));
}

/**
 * @param {HTMLElement} element
 * @param {Box} box
 */
export function placeAt(element, [left, top, right, bottom]) {
  element.style.inset = [top, 1 - right, 1 - bottom, left].map((side) => `${100 * side}%`).join(" ");
}

/**
 * @param {HTMLElement} within Holds the shot.
 * @param {string} address
 * @param {Box | null} box
 */
function drawShot(within, address, box) {
  setSource(find("img", HTMLImageElement, within), address);
  const frame = find(".frame", HTMLElement, within);
  frame.hidden = !box;
  if (box) placeAt(frame, box);
}

/**
 * @param {HTMLElement} within
 * @param {Picture} picture
 * @param {Box | null} box
 */
export function drawSmallShot(within, picture, box) {
  const shown = closeUp(picture, box);
  drawShot(within, shown.address, shown.box);
}

/**
 * The thumbnail stands in until the large picture has come.
 * @param {HTMLElement} within
 * @param {Picture} picture
 * @param {Box | null} box
 */
export function drawLargeShot(within, { thumbnail, large }, box) {
  const image = find("img", HTMLImageElement, within);
  if (image.dataset.wanted !== large) {
    image.dataset.wanted = large;
    image.src = thumbnail;
    const loader = new Image();
    loader.addEventListener("load", () => {
      if (image.dataset.wanted === large) image.src = large;
    });
    loader.src = large;
  }
  drawShot(within, image.getAttribute("src") ?? "", box);
}
