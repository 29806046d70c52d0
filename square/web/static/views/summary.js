// The lines around the results: what they are, and what the model is doing.
import { clearMarks } from "../actions/marks.js";
import { awaitsPeople } from "../actions/people.js";
import { find, setText, showText } from "../dom.js";
import { countFiles } from "../facts.js";
import { count } from "../format.js";
import { state } from "../state.js";

export function drawSummary() {
  const { results, query, assistant, status } = state;
  const marks = query.like.length + query.unlike.length;
  const notes = new Set([...assistant.notes, ...(results?.notes ?? [])]);
  const isEmpty = results?.pictures.length === 0;
  const whyEmpty = status.images ? "No picture passes these filters." : "No pictures are indexed yet.";
  setText(find("#heading"), results ? headingOf(results) : "");
  setText(find("#stage"), [progressText(), ...notes].join(" ").trim());
  find("#stage").classList.toggle("working", assistant.working !== null);
  showText(find("#clear-marks"), marks ? `Clear ${count(marks, "mark")}` : "");
  showText(find("#empty"), isEmpty ? whyEmpty : "");
  find("#nothing").hidden = !results?.nothingFits;
  find("#hint").hidden = !results || isEmpty;
}

/** @param {Results} results */
function headingOf({ ranked, total, nothingFits }) {
  if (!ranked) return countFiles(total, state.status);
  return nothingFits ? "The nearest" : "Best matches";
}

function progressText() {
  const { assistant, status, query, results } = state;
  const { working, reranked } = assistant;
  const topk = Math.min(status.topk ?? 0, results?.pictures.length ?? 0);
  if (state.searching && awaitsPeople()) return "Looking for people in the reference…";
  if (working === "caption") return "First pass. The model is writing a caption…";
  if (working === "rerank") return `The model is reranking the top ${topk}…`;
  if (reranked && reranked.method !== "none") return `The model reranked the top ${topk}.`;
  return results?.ranked && (query.caption || assistant.caption) ? "Searched with the caption." : "";
}

find("#clear-marks").addEventListener("click", clearMarks);
