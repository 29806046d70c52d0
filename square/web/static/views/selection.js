// The bar that downloads the selected pictures.
import { download, setSelection } from "../actions/downloads.js";
import { find, setText } from "../dom.js";
import { count } from "../format.js";
import { state } from "../state.js";

export function drawSelection() {
  const { selected, status } = state;
  find("#selection").hidden = !(status.downloads && selected.length);
  setText(find("#download-all"), `Download ${count(selected.length, "picture")}`);
}

find("#download-all").addEventListener("click", () => download(state.selected));
find("#select-none").addEventListener("click", () => setSelection([]));
