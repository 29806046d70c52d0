// Changes the filters.
import { state } from "../state.js";
import { go } from "./search.js";

/**
 * @param {Filter} a
 * @param {Filter} b
 */
const isAlike = (a, b) => a.test === b.test && a.column === b.column;

/** @param {Filter} filter */
export function hasFilter(filter) {
  return state.query.filters.some((other) => isAlike(filter, other) && other.value === filter.value);
}

/**
 * Adds a filter, or removes it if it is there.
 * @param {Filter} filter
 */
export function toggleFilter(filter) {
  const others = state.query.filters.filter(
    (other) => !isAlike(filter, other) || other.value !== filter.value,
  );
  go({ filters: hasFilter(filter) ? others : [...others, filter] });
}

/**
 * Replaces a column's bounds. An empty one is no bound.
 * @param {string} column
 * @param {string} min
 * @param {string} max
 */
export function setBounds(column, min, max) {
  /** @type {Filter[]} */
  const bounds = [
    { test: "min", column, value: min },
    { test: "max", column, value: max },
  ];
  const others = state.query.filters.filter((other) => !bounds.some((bound) => isAlike(bound, other)));
  go({ filters: [...others, ...bounds.filter(({ value }) => value)] });
}

/**
 * @param {"min" | "max"} test
 * @param {string} column
 */
export function boundOf(test, column) {
  return state.query.filters.find((filter) => isAlike(filter, { test, column, value: "" }))?.value ?? "";
}
