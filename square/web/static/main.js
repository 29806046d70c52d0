// Starts the page. An event calls an action, the action updates the state, and `draw` shows the state.
import { restoreSelection } from "./actions/downloads.js";
import { poll } from "./actions/polling.js";
import { showAddress } from "./actions/search.js";
import { followHistory } from "./history.js";
import { onUpdate, state, updateDraft } from "./state.js";
import { drawCaption } from "./views/caption.js";
import { drawChips } from "./views/chips.js";
import { drawComposer } from "./views/composer.js";
import { drawDropZone } from "./views/dropping.js";
import { drawFilters } from "./views/filters.js";
import { drawGrids } from "./views/grids.js";
import { drawNotices } from "./views/notices.js";
import { drawOptions } from "./views/options.js";
import { drawWho } from "./views/people.js";
import { drawPointer } from "./views/pointer.js";
import { drawResults } from "./views/results.js";
import { drawSelection } from "./views/selection.js";
import { drawSummary } from "./views/summary.js";
import { drawViewer } from "./views/viewer.js";

function draw() {
  drawComposer();
  drawOptions();
  drawFilters();
  drawChips();
  drawNotices();
  drawCaption();
  drawWho();
  drawSummary();
  drawResults();
  drawSelection();
  drawDropZone();
  drawViewer();
  drawPointer();
  drawGrids();
}

onUpdate(draw);
draw();
// The address can be read once the status has said which fields a query may have.
poll(() => {
  const { text } = state.draft;
  followHistory(showAddress);
  // The user may have been quicker than the server.
  if (text) updateDraft({ text });
  restoreSelection();
});
