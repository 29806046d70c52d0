// The row under the text: avoid, keep, borrow and the task. A phone folds it away.
import { go } from "../actions/search.js";
import { borrowFromFile } from "../actions/uploads.js";
import { drawSelect, find, setValue } from "../dom.js";
import { state, update, updateDraft } from "../state.js";

const USUAL_KEEP = "0.5";
const avoid = find("#avoid", HTMLInputElement);
const keep = find("#keep", HTMLInputElement);
const respect = find("#respect", HTMLSelectElement);
const pick = find("#pick-borrowed", HTMLButtonElement);
const file = find("#borrowed-file", HTMLInputElement);
const task = find("#task", HTMLSelectElement);
const toggle = find("#toggle");

export function drawOptions() {
  const { status, query, draft } = state;
  const hasPicture = query.references.length > 0;
  const hasText = draft.text.trim() !== "";
  toggle.ariaExpanded = String(state.optionsOpen);
  toggle.classList.toggle("set", Boolean(query.avoid.length || query.keep || query.task));
  find("#options").classList.toggle("open", state.optionsOpen);
  find("#options").classList.toggle("plain", !status.steering);

  // These three steer a search that there must first be, and Keep weighs a picture against words.
  avoid.disabled = !(hasPicture || hasText);
  respect.disabled = avoid.disabled;
  pick.disabled = avoid.disabled;
  keep.disabled = !(hasPicture && (hasText || draft.avoid.trim()));

  setValue(avoid, draft.avoid);
  setValue(keep, draft.keep || USUAL_KEEP);
  drawSelect(
    respect,
    status.respects.map((name) => [name, name]),
    state.respect,
  );
  drawSelect(
    task,
    status.tasks.map((name) => [name, name.replace("_", " ")]),
    query.task || status.task,
  );
}

toggle.addEventListener("click", () => update({ optionsOpen: !state.optionsOpen }));
avoid.addEventListener("input", () => updateDraft({ avoid: avoid.value }));
keep.addEventListener("input", () => updateDraft({ keep: keep.value === USUAL_KEEP ? "" : keep.value }));
keep.addEventListener("change", () => go());
task.addEventListener("change", () => go({ task: task.value === state.status.task ? "" : task.value }));
respect.addEventListener("change", () => update({ respect: respect.value }));
pick.addEventListener("click", () => file.click());
file.addEventListener("change", () => {
  borrowFromFile(state.respect, [...(file.files ?? [])]);
  file.value = "";
});
