// A small picture of a person in a wide scene would show only a dot, so it shows a part of the scene.

// A close-up's side, as a multiple of the box's longer one. It is at least this share of the picture.
const SURROUNDINGS = 1.5;
const LEAST_SHARE = 0.1;

/**
 * The address of a small picture that shows this box well, and where the box is in that picture.
 * @param {Picture} picture
 * @param {Box | null} box
 * @returns {{ address: string, box: Box | null }}
 */
export function closeUp({ thumbnail, photo }, box) {
  // An upload's size is not known. Its close-up then has its own proportions, where any other is square.
  const around = box && squareAround(box, photo.width ?? 1, photo.height ?? 1);
  if (!around) return { address: thumbnail, box };
  return { address: `${thumbnail}&box=${around.join()}`, box: within(around, box) };
}

/**
 * Null where it would not fit in the picture.
 * @param {Box} box
 * @param {number} width The picture's.
 * @param {number} height
 * @returns {Box | null}
 */
function squareAround([left, top, right, bottom], width, height) {
  const longerSide = Math.max((right - left) * width, (bottom - top) * height);
  const room = Math.min(width, height);
  const side = Math.max(SURROUNDINGS * longerSide, LEAST_SHARE * room);
  // A box from an address may hold anything.
  if (Number.isNaN(side) || side >= room) return null;
  const [x1, x2] = span((left + right) / 2, side / width);
  const [y1, y2] = span((top + bottom) / 2, side / height);
  return [x1, y1, x2, y2];
}

/**
 * The ends of a span around this middle, moved to lie between 0 and 1.
 * @param {number} middle
 * @param {number} length
 */
function span(middle, length) {
  const start = Math.min(Math.max(middle - length / 2, 0), 1 - length);
  return [start, start + length].map((end) => Number(end.toFixed(4)));
}

/**
 * The inner box, in fractions of the outer one.
 * @param {Box} outer
 * @param {Box} inner
 * @returns {Box}
 */
function within([x1, y1, x2, y2], [left, top, right, bottom]) {
  const [width, height] = [x2 - x1, y2 - y1];
  return [(left - x1) / width, (top - y1) / height, (right - x1) / width, (bottom - y1) / height];
}
