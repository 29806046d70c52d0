// The model's caption, which the user may edit or replace.
import { go } from "../actions/search.js";
import { find, setValue } from "../dom.js";
import { isSearch } from "../query.js";
import { state, updateDraft } from "../state.js";

const form = find("#written", HTMLFormElement);
const field = find("#caption", HTMLTextAreaElement);

export function drawCaption() {
  const { status, query, draft, assistant } = state;
  const caption = query.caption ?? assistant.caption;
  // It shows before the caption has come, so that the results do not jump then.
  const isExpected = status.captions && query.text !== "";
  form.hidden = !(isSearch(query) && (caption || isExpected));
  setValue(field, draft.caption ?? caption?.caption ?? "");
  field.placeholder = assistant.working === "caption" ? "…" : "Describe the picture that you want";
  find("#use-caption").hidden = draft.caption === null;
  find("#restore").hidden = !(query.caption && isExpected);
}

field.addEventListener("input", () => updateDraft({ caption: field.value }));
field.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  go();
});
find("#restore").addEventListener("click", () => go({ caption: null }));
