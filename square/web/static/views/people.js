// Offers the people in a picture: as a row of small pictures, and as boxes on the picture itself.
import { undecided } from "../actions/people.js";
import { choosePerson } from "../actions/references.js";
import { create, drawList, find } from "../dom.js";
import { frameOf } from "../query.js";
import { state } from "../state.js";
import { inviteText } from "./composer.js";
import { placeAt } from "./shot.js";

// A person's small picture is drawn this high, in pixels.
const HEIGHT = 192;

/** Asks whom a reference means. */
export function drawWho() {
  const question = undecided();
  find("#who").hidden = !question;
  if (question) drawPeople(find("#who .people"), question.picture, question.place);
}

/**
 * @param {HTMLElement} row
 * @param {Picture} picture
 * @param {number | null} place That of the reference which it is. Null for a result.
 */
export function drawPeople(row, picture, place) {
  // A detector's mistakes are mostly small.
  const boxes = [...largestFirst(picture).entries()];
  row.hidden = !boxes.length;
  drawList(
    row,
    boxes,
    (entry) => [picture.large, place, entry],
    ([number, box]) => {
      const button = create("button", { type: "button", ariaLabel: `Person ${number + 1}` });
      button.append(cutOut(picture, box));
      return choosing(button, picture, box, place);
    },
  );
}

/**
 * These are for a mouse or a finger. A keyboard reaches the row.
 * @param {HTMLElement} layer It covers the picture.
 * @param {Picture} picture
 */
export function drawPeopleBoxes(layer, picture) {
  // A small person stays in reach in front of a large one.
  const boxes = largestFirst(picture);
  drawList(
    layer,
    boxes,
    (box) => [picture.large, box],
    (box) => {
      const outline = create("span", { title: "Search for this person" });
      placeAt(outline, box);
      return choosing(outline, picture, box, null);
    },
  );
}

/** @param {Picture} picture */
function largestFirst(picture) {
  const boxes = state.people.get(frameOf(picture)) ?? [];
  return boxes.toSorted((a, b) => areaOf(b) - areaOf(a));
}

/** @param {Box} box */
const areaOf = ([left, top, right, bottom]) => (right - left) * (bottom - top);

/**
 * @param {HTMLElement} element
 * @param {Picture} picture
 * @param {Box} box
 * @param {number | null} place
 */
function choosing(element, picture, box, place) {
  element.addEventListener("click", () => {
    choosePerson({ id: frameOf(picture), box }, place);
    inviteText();
  });
  return element;
}

/**
 * The browser cuts everyone out of one picture, where the server would decode it for each.
 * @param {Picture} picture
 * @param {Box} box
 */
function cutOut({ large }, [left, top, right, bottom]) {
  const canvas = create("canvas", { width: HEIGHT / 2, height: HEIGHT });
  const image = create("img", { src: large });
  image.addEventListener("load", () => {
    const [x, y] = [left * image.width, top * image.height];
    const [width, height] = [right * image.width - x, bottom * image.height - y];
    canvas.width = Math.ceil((HEIGHT * width) / height);
    canvas.getContext("2d")?.drawImage(image, x, y, width, height, 0, 0, canvas.width, HEIGHT);
  });
  return canvas;
}
