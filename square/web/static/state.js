// The page's one state. Actions change it through `update`, and views only draw it.
import { draftOf, EMPTY_QUERY } from "./query.js";

/** @type {Assistant} */
export const IDLE = { working: null, caption: null, reranked: null, notes: [] };

/** @type {Status} */
const NO_STATUS = {
  name: "",
  state: "ready",
  images: 0,
  done: 0,
  total: 0,
  message: "",
  version: 0,
  removed: 0,
  skipped: {},
  columns: [],
  steering: false,
  captions: false,
  topk: null,
  downloads: false,
  people: false,
  video_extensions: [],
  why_no_filters: "",
  task: "general",
  tasks: [],
  respects: [],
  fields: [],
  limits: {},
  max_upload: 0,
};

/** @type {Readonly<State>} */
export let state = {
  status: NO_STATUS,
  facets: [],
  folders: [],
  named: new Map(),
  people: new Map(),
  results: null,
  assistant: IDLE,
  searching: false,
  stale: false,
  uploading: 0,
  offline: "",
  error: "",
  query: EMPTY_QUERY,
  draft: draftOf(EMPTY_QUERY),
  selected: [],
  unfolded: [],
  cursor: "",
  dialog: null,
  panel: "",
  respect: "colour",
  allFilters: false,
  optionsOpen: false,
  dragging: false,
};

let draw = () => {};
let isDrawing = false;

/** @param {() => void} drawPage */
export function onUpdate(drawPage) {
  draw = drawPage;
}

/**
 * Changes these parts alone, so a late reply cannot undo what the user did meanwhile.
 * @param {Partial<State>} changes
 */
export function update(changes) {
  state = { ...state, ...changes };
  // Drawing can move the focus, whose handlers update the state in their turn.
  if (isDrawing) {
    queueMicrotask(() => update({}));
    return;
  }
  isDrawing = true;
  try {
    draw();
  } finally {
    isDrawing = false;
  }
}

/** @param {Partial<Draft>} changes */
export function updateDraft(changes) {
  update({ draft: { ...state.draft, ...changes } });
}

/** @param {unknown} error */
export function showError(error) {
  if (error instanceof Error && error.name !== "AbortError") update({ error: error.message });
}

/** The grid's pictures. Liked ones are no results, but stay in front, where their marks can be taken back. */
export function shownPictures() {
  const { results, query, named, unfolded } = state;
  const liked = results?.ranked ? query.like.flatMap((id) => named.get(id) ?? []) : [];
  const found = (results?.pictures ?? []).flatMap((picture) =>
    unfolded.includes(picture.key) ? [picture, ...(picture.others ?? [])] : [picture],
  );
  // Pages overlap while the index grows.
  const byKey = new Map([...liked, ...found].map((picture) => [picture.key, picture]));
  return [...byKey.values()];
}
