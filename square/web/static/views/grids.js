// The dialog that shows the marked grids which the model ranked.
import { create, drawList, find, setSource, setText, showText } from "../dom.js";
import { openDialog } from "../history.js";
import { state } from "../state.js";
import { closableDialog, drawOpen } from "./dialog.js";

const dialog = closableDialog("#grids");

export function drawGrids() {
  const { reranked } = state.assistant;
  const link = reranked?.heats.length ? "See the marked grids" : "See the marked grid";
  showText(find("#open-grids"), reranked?.grid ? link : "");
  drawOpen(dialog, state.dialog?.kind === "grids");
  if (state.dialog?.kind !== "grids") return;

  const { heats, grid, results } = state.dialog.reranked;
  const { round } = state.dialog;
  const best = results.slice(0, state.status.topk ?? 0);
  const labels = heats.length ? [...heats.map((_, number) => `Heat ${number + 1}`), "Final"] : [];
  setSource(find("img", HTMLImageElement, dialog), heats[round] ?? grid);
  setText(find("#grids-text"), explanation(best.length, heats.length));
  showText(
    find("#order"),
    heats.length ? "" : `Its order: ${best.map(({ first_rank }) => first_rank).join(", ")}`,
  );
  drawList(find("#rounds"), [...labels.entries()], (entry) => entry, makeRound, drawRound);
}

/**
 * @param {number} ranked
 * @param {number} heats
 */
function explanation(ranked, heats) {
  if (!heats) return "The model saw this grid beside your query. Each number is a place in the first pass.";
  return (
    `${ranked} results are too many for one grid, so the model ranked them in ${heats} heats, ` +
    "and the best of each heat met in a final. Each grid numbers its own tiles."
  );
}

/** @param {[number, string]} entry */
function makeRound([round, label]) {
  const button = create("button", { type: "button", className: "pill" }, label);
  button.addEventListener("click", () => {
    if (state.dialog?.kind === "grids") openDialog({ ...state.dialog, round });
  });
  return button;
}

/**
 * @param {HTMLElement} button
 * @param {[number, string]} entry
 */
function drawRound(button, [round]) {
  button.ariaPressed = String(state.dialog?.kind === "grids" && state.dialog.round === round);
}

find("#open-grids").addEventListener("click", () => {
  const { reranked } = state.assistant;
  if (reranked) openDialog({ kind: "grids", reranked, round: reranked.heats.length });
});
