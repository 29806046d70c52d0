// Takes pictures that are dropped or pasted anywhere on the page.
import { addFiles, startFromFiles } from "../actions/uploads.js";
import { find } from "../dom.js";
import { refuse } from "../history.js";
import { state, update } from "../state.js";
import { inviteText } from "./composer.js";

export function drawDropZone() {
  find("#drop").hidden = !state.dragging;
}

/**
 * Plain text is left to the browser, which drops it into a field.
 * @param {DragEvent} event
 */
function isFileOrLink({ dataTransfer }) {
  return Boolean(dataTransfer?.types.some((type) => type === "Files" || type === "text/uri-list"));
}

document.addEventListener("paste", (event) => {
  const files = [...(event.clipboardData?.files ?? [])];
  if (!files.length) return;
  event.preventDefault();
  addFiles(files);
  inviteText();
});
document.addEventListener("dragover", (event) => {
  if (!isFileOrLink(event)) return;
  event.preventDefault();
  if (!state.dragging && event.dataTransfer?.types.includes("Files")) update({ dragging: true });
});
document.addEventListener("dragleave", (event) => {
  if (!event.relatedTarget) update({ dragging: false });
});
document.addEventListener("drop", (event) => {
  if (!isFileOrLink(event)) return;
  event.preventDefault();
  update({ dragging: false });
  const files = [...(event.dataTransfer?.files ?? [])];
  if (!files.length) {
    refuse("Drop a file, or copy the picture and paste it. square fetches no links.");
    return;
  }
  if (event.shiftKey) addFiles(files);
  else startFromFiles(files);
  inviteText();
});
