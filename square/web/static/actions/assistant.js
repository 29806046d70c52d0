// The MLLM's two steps after the first pass. The results stay whatever becomes of them.
import * as api from "../api.js";
import { requestOf } from "../query.js";
import { state, update } from "../state.js";
import { covering, loadResults, resultsOf } from "./paging.js";

/** @param {Partial<Assistant>} changes */
function updateAssistant(changes) {
  update({ assistant: { ...state.assistant, ...changes } });
}

/** @param {string[]} notes */
function addNotes(notes) {
  updateAssistant({ notes: [...new Set([...state.assistant.notes, ...notes])] });
}

const shownCount = () => state.results?.pictures.length ?? 0;

/** @param {AbortSignal} signal */
export async function assist(signal) {
  const { status, query } = state;
  try {
    if (status.captions && query.text && !query.caption) await writeCaption(signal);
    if (status.topk) await rerank(status.topk, signal);
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Error) addNotes([`Going on without the model: ${error.message}`]);
  }
  updateAssistant({ working: null });
}

/** @param {AbortSignal} signal */
async function writeCaption(signal) {
  updateAssistant({ working: "caption" });
  const { caption, notes } = await api.caption(requestOf(state.query, null), signal);
  addNotes(notes);
  if (!caption) return;
  updateAssistant({ caption });
  await loadResults(shownCount(), signal);
}

/**
 * @param {number} topk
 * @param {AbortSignal} signal
 */
async function rerank(topk, signal) {
  updateAssistant({ working: "rerank" });
  const request = requestOf(state.query, state.assistant.caption);
  const reranked = await api.rerank({ ...request, top: covering(Math.max(shownCount(), topk)) }, signal);
  update({ results: resultsOf(reranked), assistant: { ...state.assistant, reranked } });
}
