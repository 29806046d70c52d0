// Sends the user's own pictures to the server, and puts them in the query.
import * as api from "../api.js";
import { refuse } from "../history.js";
import { state, update } from "../state.js";
import { addReferences, borrow, clearUsedText, replaceReferences } from "./references.js";

/** @type {(id: string) => Reference} */
const whole = (id) => ({ id, box: null });

/** @param {File[]} files */
export function addFiles(files) {
  upload(files, (ids) => addReferences(ids.map(whole)));
}

/** @param {File[]} files */
export function startFromFiles(files) {
  // Now, and not once they have arrived, because the user may be typing by then.
  clearUsedText();
  upload(files, (ids) => replaceReferences(ids.map(whole)));
}

/**
 * @param {string} respect
 * @param {File[]} files
 */
export function borrowFromFile(respect, files) {
  upload(files, ([id]) => borrow(respect, id));
}

/**
 * @param {File[]} files
 * @param {(ids: string[]) => void} use Gets those that arrived, if any did.
 */
async function upload(files, use) {
  const { limits, max_upload } = state.status;
  if (files.length > limits.reference) {
    refuse(`A search takes at most ${limits.reference} pictures.`);
    return;
  }
  const ids = [];
  const failures = [];
  update({ uploading: state.uploading + 1, error: "" });
  for (const file of files) {
    try {
      if (file.size > max_upload) throw new Error(`an upload may have at most ${max_upload / 1e6} MB`);
      ids.push(await api.upload(file));
    } catch (error) {
      if (error instanceof Error) failures.push(`${file.name}: ${error.message}`);
    }
  }
  update({ uploading: state.uploading - 1 });
  if (ids.length) use(ids);
  if (failures.length) refuse(failures.join("\n"));
}
