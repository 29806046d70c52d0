// The grid of pictures, with its clicks and keys. It is one stop for Tab, and the arrows move within it.
import { download, toggleSelected } from "../actions/downloads.js";
import { toggleMark } from "../actions/marks.js";
import { loadMore } from "../actions/paging.js";
import { addReferences, startFrom } from "../actions/references.js";
import { toggleCopies, view } from "../actions/viewing.js";
import { drawList, find, fromTemplate, isBrowserShortcut, part } from "../dom.js";
import { referenceTo } from "../query.js";
import { shownPictures, state, update } from "../state.js";
import { inviteText } from "./composer.js";
import { drawTile } from "./tile.js";

/** @type {Record<string, (picture: Picture) => void>} */
export const ACTIONS = {
  use(picture) {
    startFrom(referenceTo(picture));
    inviteText();
  },
  add(picture) {
    addReferences([referenceTo(picture)]);
    inviteText();
  },
  like: ({ item }) => toggleMark("like", item),
  unlike: ({ item }) => toggleMark("unlike", item),
  select: ({ id }) => toggleSelected(id),
  download: ({ id }) => download(state.selected.length ? state.selected : [id]),
  others: toggleCopies,
  zoom: view,
};
/** @type {Record<string, string>} */
const KEYS = {
  Enter: "use",
  " ": "zoom",
  "+": "like",
  "=": "like",
  "-": "unlike",
  x: "select",
  d: "download",
  c: "others",
};

const list = find("#results");
/** @type {unknown[]} */
let drawnFrom = [];

export function drawResults() {
  const { results, query, named, unfolded, selected, assistant, status, searching } = state;
  list.ariaBusy = String(searching);
  // There may be thousands of tiles, which a key press in a field should not visit.
  const sources = [results, query.like, named, unfolded, selected, assistant.reranked, status.downloads];
  if (sources.some((source, place) => source !== drawnFrom[place])) drawTiles();
  drawnFrom = sources;
  drawTabStop();
}

function drawTabStop() {
  const stop = tileOf(state.cursor);
  const oldStop = list.querySelector('.use[tabindex="0"]');
  if (oldStop instanceof HTMLElement && !stop?.contains(oldStop)) oldStop.tabIndex = -1;
  if (stop) part(stop, ".use").tabIndex = 0;
}

function drawTiles() {
  const { results, unfolded } = state;
  const pictures = shownPictures();
  const ranked = results?.ranked ? results.pictures : [];
  const ranks = new Map(ranked.map(({ key }, place) => [key, place + 1]));
  const sets = ranked.filter(({ key }) => unfolded.includes(key));
  const copies = new Set(sets.flatMap((leader) => [leader, ...(leader.others ?? [])]));
  const focusedPlace = placeOf(document.activeElement);

  drawList(
    list,
    pictures,
    ({ key }) => key,
    () => fromTemplate("#tile"),
    (tile, picture) => drawTile(tile, picture, ranks.get(picture.key), copies.has(picture)),
  );

  // The focus keeps its place, and so stays in view, when its picture moves or goes.
  if (focusedPlace >= 0 && placeOf(document.activeElement) !== focusedPlace) {
    const tile = list.children[Math.min(focusedPlace, pictures.length - 1)];
    if (tile) part(tile, ".use").focus({ preventScroll: true });
  }
}

/** @param {EventTarget | null} target */
function placeOf(target) {
  const tile = target instanceof Element ? target.closest(".tile") : null;
  return tile ? [...list.children].indexOf(tile) : -1;
}

/**
 * The tile with this key, or else the first.
 * @param {string} key
 */
function tileOf(key) {
  const place = shownPictures().findIndex((picture) => picture.key === key);
  return list.children.item(Math.max(0, place));
}

/** @param {string} key */
export function focusTile(key) {
  const tile = tileOf(key);
  if (tile) part(tile, ".use").focus();
}

/**
 * @param {string} action
 * @param {MouseEvent | KeyboardEvent} event
 */
function act(action, event) {
  ACTIONS[action === "use" && event.shiftKey ? "add" : action](shownPictures()[placeOf(event.target)]);
}

list.addEventListener("click", (event) => {
  const button = event.target instanceof Element ? event.target.closest("[data-action]") : null;
  const action = button?.getAttribute("data-action");
  // By the second click of a double one, another picture may have taken this place.
  if (action && event.detail < 2) act(action, event);
});

list.addEventListener("keydown", (event) => {
  // On a tile's small buttons, Enter and Space are clicks.
  const isOnTool = event.target instanceof Element && !event.target.matches(".use");
  if (isBrowserShortcut(event) || (isOnTool && ["Enter", " "].includes(event.key))) return;
  const across = getComputedStyle(list).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!step && !(event.key in KEYS)) return;
  event.preventDefault();
  if (!step) {
    act(KEYS[event.key], event);
    return;
  }
  const next = list.children[placeOf(event.target) + step];
  if (next) part(next, ".use").focus();
});

list.addEventListener("focusin", ({ target }) => {
  const picture = shownPictures()[placeOf(target)];
  if (picture && picture.key !== state.cursor) update({ cursor: picture.key });
});

async function fillWindow() {
  const isNearEnd = () => find("#end").getBoundingClientRect().top < 2 * innerHeight;
  while (!state.searching && state.results?.next && isNearEnd()) await loadMore();
}

addEventListener("scroll", fillWindow);
new ResizeObserver(fillWindow).observe(list);
