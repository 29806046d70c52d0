// A button for each thing to filter by, and the panel that it opens.
import { go } from "../actions/search.js";
import { create, drawList, drawSelect, find, setText, setValue } from "../dom.js";
import { capitalised } from "../format.js";
import { state, update, updateDraft } from "../state.js";
import { drawFacet } from "./facet.js";

// So many facets show before "More".
const FIRST_FACETS = 5;
const PHOTO_COLUMNS = ["taken", "camera", "rating", "width", "height", "folder"];
const bar = find("#filter-bar");
const panel = find("#panel");
const under = find("#under", HTMLSelectElement);
const groupBy = find("#group_by", HTMLSelectElement);
const copies = find("#copies", HTMLInputElement);
const where = find("#where", HTMLInputElement);

/** @typedef {{ key: string, label: string, isSet: boolean }} Tab */

/** @param {Facet} facet */
const keyOf = (facet) => `column ${facet.column}`;

export function drawFilters() {
  const tabs = listTabs();
  drawList(bar, tabs, ({ key }) => key, makeTab, drawTab);
  panel.hidden = !tabs.some(({ key }) => key === state.panel);
  drawFacet(state.facets.find((facet) => keyOf(facet) === state.panel));
  drawFolders();
  drawAdvanced();
}

/** @returns {Tab[]} */
function listTabs() {
  const { facets, folders, query, allFilters } = state;
  const tabs = (allFilters ? facets : facets.slice(0, FIRST_FACETS)).map((facet) => ({
    key: keyOf(facet),
    label: facet.label,
    isSet: query.filters.some(({ column }) => column === facet.column),
  }));
  if (facets.length > FIRST_FACETS)
    tabs.push({ key: "more", label: allFilters ? "Fewer" : "More", isSet: false });
  if (folders.length) tabs.push({ key: "folder", label: "Folder", isSet: query.under !== "" });
  const isAdvanced = Boolean(query.where || query.group_by || query.copies);
  return [...tabs, { key: "advanced", label: "Advanced", isSet: isAdvanced }];
}

/** @param {Tab} tab */
function makeTab({ key }) {
  const button = create("button", { type: "button", className: "button" });
  button.addEventListener("click", () => {
    if (key === "more") update({ allFilters: !state.allFilters });
    else if (key === state.panel) update({ panel: "" });
    else openPanel(key);
  });
  return button;
}

/**
 * @param {HTMLElement} button
 * @param {Tab} tab
 */
function drawTab(button, { key, label, isSet }) {
  setText(button, label);
  button.classList.toggle("set", isSet);
  button.ariaExpanded = String(key === "more" ? state.allFilters : key === state.panel);
}

/** @param {string} key */
function openPanel(key) {
  update({ panel: key });
  // Tab goes on from here into the panel, and not through the rest of the bar.
  panel.focus({ preventScroll: true });
}

function closePanel() {
  const tab = bar.children[listTabs().findIndex(({ key }) => key === state.panel)];
  update({ panel: "" });
  if (tab instanceof HTMLElement) tab.focus();
}

function drawFolders() {
  find("#folder-panel").hidden = state.panel !== "folder";
  /** @type {[string, string][]} */
  const choices = state.folders.map(({ id, name, images }) => [
    id,
    `${name} (${images.toLocaleString("en")})`,
  ]);
  drawSelect(under, [["", "All folders"], ...choices], state.query.under);
}

function drawAdvanced() {
  const { status, query, draft } = state;
  const videoColumns = status.video_extensions.length ? ["duration"] : [];
  const columns = [...new Set([...status.columns, ...PHOTO_COLUMNS, ...videoColumns])];
  find("#advanced-panel").hidden = state.panel !== "advanced";
  copies.checked = query.copies;
  /** @type {[string, string][]} */
  const choices = columns.map((name) => [name, name]);
  drawSelect(groupBy, [["", "picture"], ...choices], query.group_by);
  setValue(where, draft.where);
  where.placeholder = status.columns.length ? "e.g. price * 0.9 < 50" : "e.g. month(taken) = 12";
  find("#grouping").hidden = status.why_no_filters !== "";
  find("#sql").hidden = status.why_no_filters !== "";
  setText(find("#columns"), capitalised(status.why_no_filters) || `Columns: ${columns.join(", ")}`);
}

under.addEventListener("change", () => go({ under: under.value }));
groupBy.addEventListener("change", () => go({ group_by: groupBy.value }));
copies.addEventListener("change", () => go({ copies: copies.checked }));
where.addEventListener("input", () => updateDraft({ where: where.value }));
find("#advanced-panel").addEventListener("submit", (event) => {
  event.preventDefault();
  go({ where: state.draft.where.trim() });
});
find("#facet").addEventListener("submit", closePanel);
find("#filters").addEventListener("keydown", (event) => {
  if (event.key === "Escape") closePanel();
});
