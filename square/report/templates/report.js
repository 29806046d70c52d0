// Draws the queries a few at a time. Text goes in only as text nodes and attributes.
const $ = (selector) => document.querySelector(selector);
const { cases, pictures, totals, stages, twoRuns, precision } = JSON.parse($("#data").textContent);
const OUTCOMES = ["all", "disagree", "helped", "hurt", "found", "missed", "unanswered", "uncaptioned"];
const NAMES = { uncaptioned: "caption failed", ...(twoRuns && { helped: "B better", hurt: "A better" }) };
const groups = [...new Set(totals.map(([group]) => group))].filter((group) => group !== null).sort();
const number = (value) => value.toLocaleString("en");
let outcome = "all";
let matching = [];

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children.filter(Boolean));
  return element;
}

function picture(index, target = false) {
  const [name, data] = pictures[index];
  const image = Object.assign(new Image(), { alt: target ? `${name} (target)` : name });
  if (data) image.src = `data:image/webp;base64,${data}`;
  return Object.assign(make("span", target ? "picture target" : "picture", image), { title: name });
}

function figure(title, className, indices) {
  return indices.length && make("figure", "", make("figcaption", "", title), make("div", className, ...indices.map((n) => picture(n))));
}

function stage(query, n) {
  const which = query.targetCount > 1 ? "best target" : "target";
  const rank = query.ranks && (query.ranks[n] ? `${which} at ${number(query.ranks[n])}` : "no target ranked");
  const score = query.precisions.length && ` · ${precision} ${query.precisions[n].toFixed(1)}`;
  const row = query.rows[n].map((index, place) => picture(index, query.marked[n].includes(place)));
  const strip = row.length ? make("div", "strip", ...row) : make("p", "soft", "No results");
  return make("div", "stage", make("p", "", make("b", "", stages[n]), rank, score), strip);
}

function card(query) {
  const line = (title, text) => text && make("p", "", make("span", "soft", `${title} `), text);
  let targets = query.targetCount > 1 ? "Targets" : "Target";
  if (query.targetCount > query.targets.length) targets = `${query.targets.length} of ${query.targetCount} targets`;
  const asked = make(
    "div",
    "asked",
    make("p", "tags", make("span", "id", query.id), ...query.groups.map((group) => make("span", "tag", group)),
      ...query.outcomes.filter((kind) => !["found", "disagree"].includes(kind)).map((kind) => make("span", `tag ${kind}`, NAMES[kind] ?? kind))),
    make("h3", query.text ? "" : "soft", query.text || "No text"),
    make("div", "pair", figure("Reference", "references", query.references), figure(targets, "targets", query.targets)),
    line("Avoid", query.avoid.join(", ")),
    line(twoRuns && query.caption !== query.otherCaption ? "A's caption" : "Caption", query.caption),
    line("B's caption", query.caption !== query.otherCaption && query.otherCaption),
    line("Reference caption", query.referenceCaption),
  );
  return make("li", "card case", asked, make("div", "", ...stages.map((_, n) => stage(query, n))));
}

function drawMore() {
  const list = $("#cases");
  while (list.children.length < matching.length && $("#end").getBoundingClientRect().top < 3 * innerHeight) {
    list.append(...matching.slice(list.children.length, list.children.length + 10).map(card));
  }
}

const plain = (text) => text.normalize("NFC").toLowerCase();

// The change in AP. Where that is nothing, the change in the best target's rank decides.
function gain({ precisions, ranks }) {
  if (!precisions.length) return 0;
  const [before, after] = [ranks[0], ranks.at(-1)].map((rank) => (rank ? 1 / rank : 0));
  return precisions.at(-1) - precisions[0] + (after - before) / 100;
}

function filter() {
  const group = groups[$("#group").selectedIndex - 1] ?? null;
  const words = plain($("#find").value).split(/\s+/);
  const total = (kind) => totals.find(([g, k]) => g === group && k === kind)?.[2] ?? 0;
  const kind = cases.filter((q) => (group === null || q.groups.includes(group)) && (outcome === "all" || q.outcomes.includes(outcome)));
  matching = kind.filter((q) => words.every((word) => plain([q.id, q.text, q.caption, q.otherCaption].join(" ")).includes(word)));
  matching.sort((a, b) => $("#order").value * (gain(a) - gain(b)));
  for (const button of $("#outcomes").children) {
    button.ariaPressed = button.value === outcome;
    button.lastChild.textContent = number(total(button.value));
  }
  $("#count").textContent = `Showing ${number(matching.length)} of ${number(total(outcome))}`;
  // A new list starts at its top, and the page keeps its height meanwhile.
  const start = $(".explanation").getBoundingClientRect().bottom + scrollY;
  if (scrollY > start) scrollTo(0, start);
  $("#cases").style.minHeight = matching.length ? "100vh" : "";
  $("#cases").replaceChildren(...matching.slice(0, 10).map(card));
  drawMore();
}

const present = new Set(totals.map(([, kind]) => kind));
const labelled = present.has("found") || present.has("missed");
const offered = { disagree: twoRuns, helped: labelled && stages.length > 1, hurt: labelled && stages.length > 1, found: labelled, missed: labelled };
for (const kind of OUTCOMES.filter((kind) => offered[kind] ?? present.has(kind))) {
  const button = Object.assign(make("button", "button", NAMES[kind] ?? kind, make("span", "")), { value: kind });
  button.onclick = () => ((outcome = kind), filter());
  $("#outcomes").append(button);
}
$("#group").append(...["All groups", ...groups].map((name) => new Option(name)));
$("#group").onchange = $("#order").onchange = $("#find").oninput = filter;
onscroll = onresize = drawMore;
filter();
