// A chip for each filter in use and each picture marked as wrong. A click removes it.
import { toggleFilter } from "../actions/filtering.js";
import { toggleMark } from "../actions/marks.js";
import { go } from "../actions/search.js";
import { closeUp } from "../closeup.js";
import { drawList, find, fromTemplate, part, setSource } from "../dom.js";
import { momentOf, titleOf } from "../facts.js";
import { starsText, valueText } from "../format.js";
import { state } from "../state.js";

/** @typedef {{ key: unknown, text: string, remove: () => void, thumbnail?: string }} Chip */

const JOINTS = { is: ": ", has: ": ", min: " from ", max: " to " };

export function drawChips() {
  const { filters, unlike, others } = state.query;
  const chips = [
    ...filters.map(filterChip),
    ...scopeChips(),
    ...others.map(fieldChip),
    ...unlike.map(markChip),
  ];
  drawList(find("#chips"), chips, ({ key, text, thumbnail }) => [key, text, thumbnail], makeChip);
}

/** @param {Chip} chip */
function makeChip({ text, remove, thumbnail = "" }) {
  const item = fromTemplate("#chip");
  const image = find("img", HTMLImageElement, item);
  image.hidden = !thumbnail;
  setSource(image, thumbnail);
  part(item, "span").textContent = text;
  Object.assign(part(item, "button"), { ariaLabel: `Remove ${text}`, title: text });
  item.addEventListener("click", remove);
  return item;
}

/**
 * @param {Filter} filter
 * @returns {Chip}
 */
function filterChip(filter) {
  const { test, column, value } = filter;
  const facet = state.facets.find((other) => other.column === column);
  const isStars = facet?.kind === "stars" && test === "min";
  const text = isStars ? starsText(value) : (facet?.label ?? column) + JOINTS[test] + valueText(value);
  return { key: filter, text, remove: () => toggleFilter(filter) };
}

/** @returns {Chip[]} */
function scopeChips() {
  const { under, where, group_by, copies } = state.query;
  const folder = state.folders.find(({ id }) => id === under)?.name ?? under;
  const chips = [];
  if (under) chips.push({ key: "under", text: `Folder: ${folder}`, remove: () => go({ under: "" }) });
  if (where) chips.push({ key: "where", text: where, remove: () => go({ where: "" }) });
  if (group_by)
    chips.push({ key: "group_by", text: `One per ${group_by}`, remove: () => go({ group_by: "" }) });
  if (copies) chips.push({ key: "copies", text: "Each copy", remove: () => go({ copies: false }) });
  return chips;
}

/**
 * @param {[string, string]} field One that has no control.
 * @returns {Chip}
 */
function fieldChip([name, value]) {
  const remove = () =>
    go({ others: state.query.others.filter(([other, its]) => other !== name || its !== value) });
  return { key: name, text: `${name}: ${value}`, remove };
}

/**
 * @param {string} item
 * @returns {Chip}
 */
function markChip(item) {
  const picture = state.named.get(item);
  const name = picture ? `${titleOf(picture)} ${momentOf(picture)}` : item;
  const text = `Not like ${name.trim()}`;
  const thumbnail = picture ? closeUp(picture, picture.box).address : "";
  return { key: item, text, thumbnail, remove: () => toggleMark("unlike", item) };
}
