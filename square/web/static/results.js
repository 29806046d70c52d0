// The grid of pictures, its keys, and the selection.
import { $, canMark, copyOf, count, describe, filled, showError } from "./common.js";
import { attach, view } from "./viewer.js";

const TILE_COLUMNS = 4;
const MAX_SELECTED = 200;
const KEYS = { " ": "zoom", "+": "like", "=": "like", "-": "unlike", x: "select", d: "download", c: "others" };
const list = $("#results");
const selected = new Map();
let pictures = [];
let ranks = 0;
let page = {};

export const shownCount = () => ranks;

// The page's `use`, `add`, `like` and `unlike` take an id. It also gives `liked` and `more`.
export function connect(handlers) {
  page = handlers;
  attach({ pictures: () => pictures, focus: focusTile, isSelected: ({ id }) => selected.has(id), more: page.more, act, download });
}

// Liked pictures are no results, but they stay in front, where their marks can be taken back.
export function showPictures(found, liked = []) {
  // A later stage may reorder the results under someone's keyboard.
  const here = position(document.activeElement);
  const focused = pictures[here];
  pictures = liked.map((picture) => ({ ...picture, liked: true }));
  ranks = 0;
  list.replaceChildren(...pictures.map(tile));
  addPictures(found);
  const moved = pictures.findIndex(({ id }) => id === focused?.id);
  if (focused) focusTile(moved < 0 ? Math.min(here, pictures.length - 1) : moved, true);
}

export function addPictures(found) {
  // Pages overlap while the index grows.
  const known = new Set(pictures.map(({ id }) => id));
  for (const picture of found.filter(({ id }) => !known.has(id))) {
    pictures.push(Object.assign(picture, { rank: ++ranks }));
    list.append(tile(picture));
  }
}

function tile(picture) {
  const item = copyOf("#tile");
  $("img", item).src = picture.thumbnail;
  Object.assign($(".use", item), { ariaLabel: `Search from ${picture.name}`, tabIndex: picture === pictures[0] ? 0 : -1 });
  Object.assign($(".name", item), { textContent: picture.name.split("/").pop(), title: picture.name });
  if (picture.first_rank) $(".rank", item).textContent = picture.rank;
  $(".fits", item).hidden = !(picture.fits && picture.judged);
  $(".like", item).hidden = $(".unlike", item).hidden = !canMark(picture);
  $(".like", item).ariaPressed = page.liked(picture.id);
  $(".select", item).ariaPressed = selected.has(picture.id);
  const others = picture.others?.length;
  Object.assign($(".others", item), { hidden: !others, textContent: `+${others}`, title: `Show ${others} more like it (C)` });
  if (picture.moved) {
    const text = `${picture.moved > 0 ? "↑" : "↓"}${Math.abs(picture.moved)}`;
    Object.assign($(".moved", item), { textContent: text, title: `Number ${picture.first_rank} in the first pass` });
    $(".moved", item).classList.toggle("up", picture.moved > 0);
  }
  if (picture.title) $(".name", item).textContent = $(".name", item).title = picture.title;
  Object.assign($(".price", item), { hidden: picture.price == null, textContent: money(picture) });
  const filtered = (picture.filtered ?? []).map((name) => [name, picture.columns[name] ?? ""]);
  const plain = !picture.title && picture.price == null && !filtered.length;
  describe($(".columns", item), plain ? filled(picture).slice(0, TILE_COLUMNS) : filtered);
  return item;
}

function money({ price, currency }) {
  if (price == null) return "";
  if (/^[A-Z]{3}$/.test(currency)) return price.toLocaleString(undefined, { style: "currency", currency });
  const amount = price.toLocaleString(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 3 });
  return /\p{Sc}$/u.test(currency) ? currency + amount : `${amount} ${currency ?? ""}`.trim();
}

const position = (element) => [...list.children].indexOf(element?.closest(".tile"));

// The grid is one stop for Tab, and arrows move within it.
function focusTile(number, preventScroll = false) {
  if (!pictures[number]) return;
  $('.use[tabindex="0"]', list).tabIndex = -1;
  Object.assign($(".use", list.children[number]), { tabIndex: 0 }).focus({ preventScroll });
}

function act(action, picture) {
  if (action === "zoom") view(picture);
  else if (action === "others") unfold(picture);
  else if (action === "select") select(picture);
  else if (action === "download") download(selected.size ? [...selected.values()] : [picture]);
  else if (canMark(picture) || ["use", "add"].includes(action)) page[action](picture.id);
}

function unfold(picture) {
  const [here, others] = [pictures.indexOf(picture), picture.others?.splice(0) ?? []];
  pictures.splice(here + 1, 0, ...others);
  list.children[here].after(...others.map(tile));
  $(".others", list.children[here]).hidden = true;
}

function select(picture) {
  if (!document.body.classList.contains("downloads")) return;
  if (!selected.delete(picture.id)) {
    if (selected.size === MAX_SELECTED) return showError(new Error(`One download takes at most ${MAX_SELECTED} pictures.`));
    selected.set(picture.id, picture);
  }
  showSelection();
}

function showSelection() {
  pictures.forEach(({ id }, number) => ($(".select", list.children[number]).ariaPressed = selected.has(id)));
  $("#selection").hidden = !selected.size;
  $("#download-all").textContent = `Download ${count(selected.size, "picture")}`;
}

function download(chosen) {
  if (!document.body.classList.contains("downloads")) return;
  const href = `/api/original?${new URLSearchParams(chosen.map(({ id }) => ["id", id]))}`;
  Object.assign(document.createElement("a"), { href, download: "" }).click();
}

$("#download-all").onclick = () => download([...selected.values()]);
$("#select-none").onclick = () => {
  selected.clear();
  showSelection();
};

list.onclick = (event) => {
  // By the second click of a double one, another picture may have taken this place.
  const action = event.detail < 2 && event.target.closest("[data-action]")?.dataset.action;
  if (action) act(action === "use" && event.shiftKey ? "add" : action, pictures[position(event.target)]);
};

list.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const here = position(event.target);
  const across = getComputedStyle(list).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (step) focusTile(here + step);
  else if (KEYS[event.key]) act(KEYS[event.key], pictures[here]);
  else if (event.key === "Enter" && event.target.matches(".use")) act(event.shiftKey ? "add" : "use", pictures[here]);
  else return;
  event.preventDefault();
};
