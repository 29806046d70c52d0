// Draws the queries a few at a time. Text goes in only as text nodes and attributes.
const $ = (selector) => document.querySelector(selector);
const { cases, pictures, totals, stages } = JSON.parse($("#data").textContent);
const OUTCOMES = ["all", "helped", "hurt", "found", "missed", "unanswered"];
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
  const strip = make("div", "strip", ...query.rows[n].map((index, place) => picture(index, query.marked[n].includes(place))));
  return make("div", "stage", make("p", "", make("b", "", stages[n]), rank), strip);
}

function card(query) {
  const line = (title, text) => text && make("p", "", make("span", "soft", `${title} `), text);
  const targets = query.targetCount > query.targets.length ? `${query.targets.length} of ${query.targetCount} targets` : query.targetCount > 1 ? "Targets" : "Target";
  const asked = make(
    "div",
    "asked",
    make("p", "tags", make("span", "id", query.id), ...query.groups.map((group) => make("span", "tag", group)),
      ...query.outcomes.filter((kind) => kind !== "found").map((kind) => make("span", `tag ${kind}`, kind))),
    make("h3", query.text ? "" : "soft", query.text || "No text"),
    make("div", "pair", figure("Reference", "references", query.references), figure(targets, "targets", query.targets)),
    line("Avoid", query.avoid.join(", ")),
    line("Caption", query.caption),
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

function filter() {
  const group = groups[$("#group").selectedIndex - 1] ?? null;
  const words = $("#find").value.trim().toLowerCase();
  const total = (kind) => totals.find(([g, k]) => g === group && k === kind)?.[2] ?? 0;
  const kind = cases.filter((q) => (group === null || q.groups.includes(group)) && (outcome === "all" || q.outcomes.includes(outcome)));
  matching = kind.filter((q) => [q.id, q.text, q.caption].join("\n").toLowerCase().includes(words));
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
const offered = { helped: labelled && stages.length > 1, hurt: labelled && stages.length > 1, found: labelled, missed: labelled };
for (const kind of OUTCOMES.filter((kind) => offered[kind] ?? present.has(kind))) {
  const button = Object.assign(make("button", "button", kind, make("span", "")), { value: kind });
  button.onclick = () => ((outcome = kind), filter());
  $("#outcomes").append(button);
}
$("#group").append(...["All groups", ...groups].map((name) => new Option(name)));
$("#group").onchange = $("#find").oninput = filter;
onscroll = onresize = drawMore;
filter();
