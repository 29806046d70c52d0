// The grid of pictures, its keys, and the large view.
import { $, copyOf } from "./common.js";

const TILE_COLUMNS = 4;
const list = $("#results");
const viewer = $("#viewer");
let pictures = [];
let viewed = null;
let onUse = () => {};

export const shownCount = () => pictures.length;

export function whenUsed(handler) {
  onUse = handler;
}

export function showPictures(found) {
  // A later stage may reorder the results under someone's keyboard.
  const focused = pictures[position(document.activeElement)];
  pictures = [];
  list.replaceChildren();
  addPictures(found);
  if (focused) focusTile(Math.max(0, pictures.findIndex(({ id }) => id === focused.id)), true);
}

export function addPictures(found) {
  // Pages overlap while the index grows.
  const known = new Set(pictures.map(({ id }) => id));
  for (const picture of found.filter(({ id }) => !known.has(id))) {
    list.append(tile(picture, pictures.push(picture)));
  }
}

function tile(picture, rank) {
  const item = copyOf("#tile");
  $("img", item).src = picture.thumbnail;
  Object.assign($(".use", item), { ariaLabel: `Search from ${picture.name}`, tabIndex: rank === 1 ? 0 : -1 });
  Object.assign($(".name", item), { textContent: picture.name.split("/").pop(), title: picture.name });
  if (picture.first_rank) $(".rank", item).textContent = rank;
  $(".fits", item).hidden = !picture.fits;
  if (picture.moved) {
    const text = `${picture.moved > 0 ? "↑" : "↓"}${Math.abs(picture.moved)}`;
    Object.assign($(".moved", item), { textContent: text, title: `Number ${picture.first_rank} in the first pass` });
    $(".moved", item).classList.toggle("up", picture.moved > 0);
  }
  describe($(".columns", item), filled(picture).slice(0, TILE_COLUMNS));
  return item;
}

// The column that names the file would only repeat it.
const filled = ({ columns, name }) =>
  Object.entries(columns).filter(([, value]) => ![null, "", name, name.split("/").pop()].includes(value));

function describe(target, pairs) {
  const cell = (tag, text) => Object.assign(document.createElement(tag), { textContent: text, title: text });
  const words = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : String(value));
  target.replaceChildren(...pairs.flatMap(([name, value]) => [cell("dt", name), cell("dd", words(value))]));
}

const position = (element) => [...list.children].indexOf(element?.closest(".tile"));

// The grid is one stop for Tab, and arrows move within it.
function focusTile(number, preventScroll = false) {
  if (!pictures[number]) return;
  $('.use[tabindex="0"]', list).tabIndex = -1;
  Object.assign($(".use", list.children[number]), { tabIndex: 0 }).focus({ preventScroll });
}

const viewedPosition = () => pictures.findIndex(({ id }) => id === viewed.id);

function view(number) {
  if (!pictures[number]) return;
  viewed = pictures[number];
  // The thumbnail stands in until the large picture has come.
  const large = Object.assign(new Image(), { src: viewed.large });
  large.onload = () => large.src.endsWith(viewed.large) && ($("img", viewer).src = large.src);
  Object.assign($("img", viewer), { src: viewed.thumbnail, alt: viewed.name });
  $("#viewer-name").textContent = viewed.name.split("/").pop();
  $("#path").value = viewed.path;
  $("#copy").textContent = "Copy path";
  const ranked = viewed.first_rank ? [["rank", number + 1], ["score", viewed.score.toFixed(3)]] : [];
  describe($(".columns", viewer), [...ranked, ...filled(viewed)]);
  viewer.returnValue = "";
  if (!viewer.open) viewer.showModal();
  $("#path").scrollLeft = $("#path").scrollWidth;
}

list.onclick = (event) => {
  if (event.target.closest(".zoom")) view(position(event.target));
  else if (event.target.closest(".use")) onUse(pictures[position(event.target)].id, event.shiftKey);
};

list.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const here = position(event.target);
  const across = getComputedStyle(list).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (step) focusTile(here + step);
  else if (event.key === " ") view(here);
  else if (event.key === "Enter" && event.target.matches(".use")) onUse(pictures[here].id, event.shiftKey);
  else return;
  event.preventDefault();
};

viewer.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && !event.altKey && event.target !== $("#path")) view(viewedPosition() + step);
};
$("#previous").onclick = () => view(viewedPosition() - 1);
$("#next").onclick = () => view(viewedPosition() + 1);
viewer.onclose = () => viewer.returnValue === "used" || focusTile(viewedPosition());
for (const name of ["use", "add"]) {
  $(`#${name}`).onclick = () => {
    viewer.close("used");
    onUse(viewed.id, name === "add");
  };
}
$("#copy").onclick = () => {
  // navigator.clipboard does not exist on a plain http:// address other than loopback.
  $("#path").select();
  $("#copy").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
};
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.onclick = (event) => event.target === dialog && dialog.close("");
}
