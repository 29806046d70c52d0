// Marks results as right or wrong.
import { currentPlace, refuse } from "../history.js";
import { isSearch } from "../query.js";
import { state } from "../state.js";
import { go } from "./search.js";

const WORDS = { like: "right", unlike: "wrong" };

/**
 * Marks a picture, or takes its mark back.
 * @param {"like" | "unlike"} kind
 * @param {string} item
 */
export function toggleMark(kind, item) {
  const { query, status } = state;
  if (!isSearch(query)) return;
  const marks = {
    like: query.like.filter((other) => other !== item),
    unlike: query.unlike.filter((other) => other !== item),
  };
  if (!query[kind].includes(item)) {
    const limit = status.limits[kind];
    if (query[kind].length >= limit) {
      refuse(`At most ${limit} results can be marked as ${WORDS[kind]}. Take a mark back first.`);
      return;
    }
    marks[kind].push(item);
  }
  // A mark is about the search on show, whatever has been typed since.
  go({ ...query, ...marks }, currentPlace());
}

export function clearMarks() {
  go({ like: [], unlike: [] });
}
