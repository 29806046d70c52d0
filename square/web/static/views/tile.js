// One picture of the grid.
import { drawFacts, part, showText } from "../dom.js";
import { cellsOf, momentOf, priceOf, sizeAndDate, titleOf } from "../facts.js";
import { state } from "../state.js";
import { drawSmallShot } from "./shot.js";

const MAX_CELLS = 4;

/**
 * @param {HTMLElement} tile
 * @param {Picture} picture
 * @param {number | undefined} rank Its place among a search's results, from 1.
 * @param {boolean} isCopy Whether it is one of a set of copies that is on show.
 */
export function drawTile(tile, picture, rank, isCopy) {
  const { name } = picture;
  drawSmallShot(tile, picture, picture.box);
  part(tile, ".use").ariaLabel = `Search from ${name} ${momentOf(picture)}`.trim();
  showText(part(tile, ".moment"), picture.video ? `▶ ${momentOf(picture)}` : "");
  showText(part(tile, ".rank"), String(rank ?? ""));
  showText(part(tile, ".name"), titleOf(picture));
  part(tile, ".name").title = picture.title ? titleOf(picture) : name;
  showText(part(tile, ".price"), priceOf(picture));
  showText(part(tile, ".copy"), isCopy ? sizeAndDate(picture) : "");
  tile.classList.toggle("copies", isCopy);
  drawFacts(part(tile, ".facts"), cellsToShow(picture));
  drawTools(tile, picture);
  drawReranking(tile, picture, rank);
}

/**
 * A product shows what was filtered on. Any other row shows its first cells.
 * @param {Picture} picture
 */
function cellsToShow(picture) {
  const isProduct = picture.title !== null || picture.price !== null;
  if (isProduct || picture.filtered.length) return cellsOf(picture, picture.filtered);
  return cellsOf(picture).slice(0, MAX_CELLS);
}

/**
 * @param {HTMLElement} tile
 * @param {Picture} picture
 */
function drawTools(tile, { id, item, key, others = [] }) {
  const { results, query, status, selected, unfolded } = state;
  part(tile, ".like").hidden = !results?.ranked;
  part(tile, ".like").ariaPressed = String(query.like.includes(item));
  part(tile, ".unlike").hidden = !results?.ranked;
  part(tile, ".select").hidden = !status.downloads;
  part(tile, ".select").ariaPressed = String(selected.includes(id));
  const isUnfolded = unfolded.includes(key);
  const sign = isUnfolded ? "−" : "+";
  showText(part(tile, ".others"), others.length ? sign + others.length : "");
  part(tile, ".others").ariaExpanded = String(isUnfolded);
}

/**
 * @param {HTMLElement} tile
 * @param {Picture} picture
 * @param {number | undefined} rank
 */
function drawReranking(tile, { fits, first_rank }, rank) {
  const { reranked } = state.assistant;
  const wasReranked = reranked !== null && rank !== undefined && rank <= (state.status.topk ?? 0);
  const rise = wasReranked && first_rank ? first_rank - rank : 0;
  const moved = part(tile, ".moved");
  const arrow = rise > 0 ? "↑" : "↓";
  showText(moved, rise ? arrow + Math.abs(rise) : "");
  moved.title = `Number ${first_rank} in the first pass`;
  moved.classList.toggle("up", rise > 0);
  part(tile, ".fits").hidden = !(wasReranked && reranked.judged && fits);
}
