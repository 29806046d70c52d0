// The controls for one column: a box to tick for each of its values, or two bounds.
import { boundOf, hasFilter, setBounds, toggleFilter } from "../actions/filtering.js";
import { create, drawList, find, fromTemplate } from "../dom.js";
import { starsText, valueText } from "../format.js";

const STARS = ["1", "2", "3", "4", "5"];
const panel = find("#facet");

/** @param {Facet | undefined} facet The one that is open. */
export function drawFacet(facet) {
  panel.hidden = !facet;
  if (!facet) return;
  panel.ariaLabel = facet.label;
  if (facet.kind === "numbers" || facet.kind === "dates") {
    const bounds = [boundOf("min", facet.column), boundOf("max", facet.column)];
    drawList(panel, [facet], ({ column }) => [column, bounds], makeBounds);
    return;
  }
  drawList(panel, choicesOf(facet), (filter) => filter, makeChoice, drawChoice);
}

/**
 * @param {Facet} facet
 * @returns {Filter[]}
 */
function choicesOf({ kind, column, values }) {
  if (kind === "stars") return STARS.map((value) => ({ test: "min", column, value }));
  return values.map((value) => ({ test: kind === "list" ? "has" : "is", column, value }));
}

/** @param {Filter} filter */
function makeChoice(filter) {
  const { test, column, value } = filter;
  const box = create("input", { type: "checkbox" });
  box.addEventListener("change", () => {
    if (test === "min" && box.checked) setBounds(column, value, "");
    else toggleFilter(filter);
  });
  const text = test === "min" ? starsText(value) : valueText(value);
  return create("label", { className: "pill" }, box, text);
}

/**
 * @param {HTMLElement} label
 * @param {Filter} filter
 */
function drawChoice(label, filter) {
  find("input", HTMLInputElement, label).checked = hasFilter(filter);
}

/** @param {Facet} facet */
function makeBounds({ kind, column, low, high }) {
  const form = fromTemplate("#bounds");
  const min = find("[name=min]", HTMLInputElement, form);
  const max = find("[name=max]", HTMLInputElement, form);
  // Without a last day, a date field takes six digits for its year.
  const rules = kind === "dates" ? { type: "date", max: "9999-12-31" } : { type: "number", step: "any" };
  Object.assign(min, rules, { placeholder: low, value: boundOf("min", column) });
  Object.assign(max, rules, { placeholder: high, value: boundOf("max", column) });
  if (kind === "dates") form.append(create("p", { className: "soft" }, `These run from ${low} to ${high}.`));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    setBounds(column, min.value, max.value);
  });
  return form;
}
