// Draws the queries a few at a time. Text goes in only as text nodes and attributes.

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {number} value */
const number = (value) => value.toLocaleString("en");

/** @type {ReportData} */
const { cases, pictures, totals, stages, twoRuns, precision } = JSON.parse(byId("data").textContent);
const groups = [...new Set(totals.flatMap(([group]) => group ?? []))].sort();
const groupField = /** @type {HTMLSelectElement} */ (byId("group"));
const orderField = /** @type {HTMLSelectElement} */ (byId("order"));
const findField = /** @type {HTMLInputElement} */ (byId("find"));
const BATCH = 10;

/** @type {Record<string, string>} */
const NAMES = { uncaptioned: "caption failed" };
if (twoRuns) {
  Object.assign(NAMES, {
    helped: "B better",
    hurt: "A better",
    found_first: "found by A",
    missed_first: "missed by A",
    found: "found by B",
    missed: "missed by B",
  });
}

let outcome = "all";
/** @type {Case[]} */
let matching = [];

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** @param {number} index */
function picture(index, isTarget = false) {
  const [name, data] = pictures[index];
  const image = Object.assign(new Image(), { alt: isTarget ? `${name} (target)` : name });
  if (data) image.src = `data:image/webp;base64,${data}`;
  return Object.assign(make("span", isTarget ? "picture target" : "picture", image), { title: name });
}

/**
 * @param {string} title
 * @param {string} className
 * @param {number[]} indices
 */
function figure(title, className, indices) {
  if (!indices.length) return "";
  const row = make("div", className, ...indices.map((index) => picture(index)));
  return make("figure", "", make("figcaption", "", title), row);
}

/**
 * @param {Case} query
 * @param {number} stage
 */
function stageRow(query, stage) {
  const heading = make("p", "", make("b", "", stages[stage]));
  if (query.ranks) {
    const rank = query.ranks[stage];
    const which = query.targetCount > 1 ? "best target" : "target";
    heading.append(rank ? `${which} at ${number(rank)}` : "no target ranked");
  }
  if (query.precisions.length) heading.append(` · ${precision} ${query.precisions[stage].toFixed(1)}`);
  const row = query.rows[stage].map((index, place) => picture(index, query.marked[stage].includes(place)));
  const strip = row.length ? make("div", "strip", ...row) : make("p", "soft", "No results");
  return make("div", "stage", heading, strip);
}

/** @param {Case} query */
function tags(query) {
  const notable = query.outcomes.filter((kind) => !["found", "found_first", "disagree"].includes(kind));
  const groupTags = query.groups.map((group) => make("span", "tag", group));
  const outcomeTags = notable.map((kind) => make("span", `tag ${kind}`, NAMES[kind] ?? kind));
  return make("p", "tags", make("span", "id", query.id), ...groupTags, ...outcomeTags);
}

/** @param {Case} query */
function lines({ avoid, caption, otherCaption, referenceCaption }) {
  const captionsDiffer = twoRuns && caption !== otherCaption;
  return [
    ["Avoid", avoid.join(", ")],
    [captionsDiffer ? "A's caption" : "Caption", caption],
    ["B's caption", captionsDiffer ? otherCaption : ""],
    ["Reference caption", referenceCaption],
  ]
    .filter(([, text]) => text)
    .map(([title, text]) => make("p", "", make("span", "soft", `${title} `), text));
}

/** @param {Case} query */
function card(query) {
  const { text, references, targets, targetCount } = query;
  let targetsTitle = targetCount > 1 ? "Targets" : "Target";
  if (targetCount > targets.length) targetsTitle = `${targets.length} of ${targetCount} targets`;
  const figures = [figure("Reference", "references", references), figure(targetsTitle, "targets", targets)];
  const heading = text ? make("h3", "", text) : make("h3", "soft", "No text");
  const asked = make("div", "asked", tags(query), heading, make("div", "pair", ...figures), ...lines(query));
  const rows = stages.map((_, stage) => stageRow(query, stage));
  return make("li", "card case", asked, make("div", "", ...rows));
}

function drawMore() {
  const list = byId("cases");
  while (
    list.children.length < matching.length &&
    byId("end").getBoundingClientRect().top < 3 * innerHeight
  ) {
    list.append(...matching.slice(list.children.length, list.children.length + BATCH).map(card));
  }
}

/**
 * The change in AP. Where that is nothing, the change in the best target's rank decides.
 * @param {Case} query
 */
function gain({ precisions, ranks }) {
  if (!ranks || !precisions.length) return 0;
  const last = stages.length - 1;
  const [before, after] = [ranks[0], ranks[last]].map((rank) => (rank ? 1 / rank : 0));
  return precisions[last] - precisions[0] + (after - before) / 100;
}

/** @param {string} text */
const plain = (text) => text.normalize("NFC").toLowerCase();

/** @returns {string | null} */
const chosenGroup = () => groups[groupField.selectedIndex - 1] ?? null;

/** @param {Case} query */
function matches(query) {
  const group = chosenGroup();
  if (group !== null && !query.groups.includes(group)) return false;
  if (outcome !== "all" && !query.outcomes.includes(outcome)) return false;
  const text = plain([query.id, query.text, query.caption, query.otherCaption].join(" "));
  const words = plain(findField.value).split(/\s+/);
  return words.every((word) => text.includes(word));
}

/** @param {string} kind */
function totalOf(kind) {
  return totals.find(([group, other]) => group === chosenGroup() && other === kind)?.[2] ?? 0;
}

function offeredOutcomes() {
  const present = new Set(totals.map(([, kind]) => kind));
  const isLabelled = present.has("found") || present.has("missed");
  const kinds = ["all"];
  if (twoRuns) kinds.push("disagree");
  if (isLabelled && stages.length > 1) kinds.push("helped", "hurt");
  if (isLabelled && twoRuns) kinds.push("found_first", "missed_first");
  if (isLabelled) kinds.push("found", "missed");
  return [...kinds, ...["unanswered", "uncaptioned"].filter((kind) => present.has(kind))];
}

const outcomeButtons = offeredOutcomes().map((kind) => {
  const total = make("span", "");
  const button = make("button", "button", NAMES[kind] ?? kind, total);
  button.addEventListener("click", () => {
    outcome = kind;
    draw();
  });
  return { kind, button, total };
});

function draw() {
  matching = cases.filter(matches).sort((a, b) => Number(orderField.value) * (gain(a) - gain(b)));
  for (const { kind, button, total } of outcomeButtons) {
    button.ariaPressed = String(kind === outcome);
    total.textContent = number(totalOf(kind));
  }
  byId("count").textContent = `Showing ${number(matching.length)} of ${number(totalOf(outcome))}`;
  // A new list starts at its top, and the page keeps its height meanwhile.
  const start = byId("explanation").getBoundingClientRect().bottom + scrollY;
  if (scrollY > start) scrollTo(0, start);
  byId("cases").style.minHeight = matching.length ? "100vh" : "";
  byId("cases").replaceChildren(...matching.slice(0, BATCH).map(card));
  drawMore();
}

byId("outcomes").append(...outcomeButtons.map(({ button }) => button));
groupField.append(...["All groups", ...groups].map((name) => new Option(name)));
for (const field of [groupField, orderField, findField]) field.addEventListener("input", draw);
addEventListener("scroll", drawMore);
addEventListener("resize", drawMore);
draw();
