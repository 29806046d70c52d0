// What the page says about a picture.
import { cellText, clock, count, money } from "./format.js";

/** @param {Picture} picture */
export function fileName({ name }) {
  return name.split("/").pop() || "Your picture";
}

/** @param {Picture} picture */
export function titleOf(picture) {
  return cellText(picture.title) || fileName(picture);
}

/** @param {Picture} picture */
export function priceOf({ price, currency }) {
  return price === null ? "" : money(price, currency);
}

/**
 * So many of the folder's files. Only where it has no videos are they all pictures.
 * @param {number} number
 * @param {Status} status
 */
export function countFiles(number, status) {
  return count(number, status.video_extensions.length ? "file" : "picture");
}

/**
 * When it is in its video, such as "1:02:03" or "0:04–0:09".
 * @param {Picture} picture
 */
export function momentOf({ time, until }) {
  if (time === null) return "";
  const [start, end] = [clock(time), clock(until ?? time)];
  return start === end ? start : `${start}–${end}`;
}

/**
 * What tells one copy from another.
 * @param {Picture} picture
 */
export function sizeAndDate(picture) {
  const saved = picture.modified && `saved ${picture.modified}`;
  return [sizeOf(picture), takenOf(picture).slice(0, 10) || saved].filter(Boolean).join(" · ");
}

/**
 * The catalogue's cells, without the empty ones and those that only repeat the file's name.
 * @param {Picture} picture
 * @param {string[]} columns
 * @returns {[string, string][]}
 */
export function cellsOf(picture, columns = Object.keys(picture.columns)) {
  const pointless = ["", picture.name, fileName(picture)];
  return columns.flatMap((column) => {
    const text = cellText(picture.columns[column]);
    return pointless.includes(text) ? [] : [[column, text]];
  });
}

/**
 * @param {Picture} picture
 * @returns {[string, string][]}
 */
export function allFacts(picture) {
  const { taken_from, camera, rating, keywords, latitude, longitude, duration } = picture.photo;
  /** @type {[string, string][]} */
  const facts = [
    ["moment", momentOf(picture)],
    ["duration", duration ? clock(duration) : ""],
    ...cellsOf(picture),
    ["taken", takenOf(picture)],
    ["date from", taken_from ?? ""],
    ["camera", camera ?? ""],
    ["stars", rating === -1 ? "rejected" : cellText(rating)],
    ["keywords", keywords?.join("; ") ?? ""],
    ["place", latitude === undefined ? "" : `${latitude.toFixed(5)}, ${longitude?.toFixed(5)}`],
    ["pixels", sizeOf(picture)],
    ["score", picture.score?.toFixed(3) ?? ""],
  ];
  return facts.filter(([, value]) => value);
}

/**
 * As much of the date as is known.
 * @param {Picture} picture
 */
function takenOf({ photo: { taken = "", precision } }) {
  const length = precision && { year: 4, month: 7, day: 10 }[precision];
  return taken.replace("T", " ").slice(0, length);
}

/** @param {Picture} picture */
function sizeOf({ photo }) {
  return photo.width ? `${photo.width} × ${photo.height}` : "";
}
