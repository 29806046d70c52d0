// What the page says about the server and its folder, and about what went wrong.
import { refresh } from "../actions/search.js";
import { find, setText, showText } from "../dom.js";
import { countFiles } from "../facts.js";
import { count } from "../format.js";
import { state, update } from "../state.js";

// The server names at most so many.
const MAX_SKIPPED = 100;
const progress = find("progress", HTMLProgressElement);

export function drawNotices() {
  const { status, error, offline } = state;
  showText(find("#about"), status.name && `${status.name} · ${countFiles(status.images, status)}`);
  find("#about").title = status.message;
  find("#error").hidden = !error;
  setText(find("#error p"), error);
  showText(find("#offline"), offline);
  drawIndexing();
  drawSkipped();
}

function drawIndexing() {
  const { status, stale, results } = state;
  const offersAgain = stale && Boolean(results?.ranked);
  find("#indexing").hidden = status.state === "ready" && !offersAgain;
  find("#again").hidden = !offersAgain;
  setText(find("#indexing span"), indexingText(status));
  progress.hidden = status.state !== "indexing";
  if (status.total) Object.assign(progress, { max: status.total, value: status.done });
}

/** @param {Status} status */
function indexingText({ state: phase, message, done, total }) {
  if (phase === "ready") return "The folder has changed since this search.";
  if (phase === "failed") return `Indexing stopped: ${message}`;
  if (!total) return "Loading the model and looking for new pictures…";
  return `Indexing: ${done.toLocaleString("en")} of ${count(total, "picture")}. You can search what is done.`;
}

function drawSkipped() {
  const lines = Object.entries(state.status.skipped).map(([name, reason]) => `${name}: ${reason}`);
  const bound = lines.length < MAX_SKIPPED ? "" : "At least ";
  find("#skipped").hidden = !lines.length;
  setText(find("#skipped summary"), `${bound}${count(lines.length, "file")} could not be read`);
  setText(find("#skipped p"), lines.join("\n"));
}

find("#again").addEventListener("click", refresh);
find("#error button").addEventListener("click", () => update({ error: "" }));
