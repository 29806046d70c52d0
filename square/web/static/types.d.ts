// The shapes that `tsc` checks the scripts against. No browser reads this file.

// What the API answers, as in ../schemas.py.

/** Left, top, right and bottom, in fractions of the upright picture. */
type Box = [number, number, number, number];

interface Picture {
  /** The file. */
  id: string;
  /** Exactly what matched: a region, a frame, or the file itself. */
  item: string;
  /** Tells results apart, even products that share a picture. api.js adds it. */
  key: string;
  name: string;
  path: string;
  thumbnail: string;
  large: string;
  video: string | null;
  box: Box | null;
  time: number | null;
  until: number | null;
  columns: Record<string, string | number | boolean | null>;
  title: string | null;
  price: number | null;
  currency: string | null;
  filtered: string[];
  photo: {
    taken?: string;
    taken_from?: string;
    /** Only a date without a time has it. */
    precision?: "year" | "month" | "day";
    camera?: string;
    rating?: number;
    keywords?: string[];
    latitude?: number;
    longitude?: number;
    width?: number;
    height?: number;
    duration?: number;
  };
  /** The day on which the file was saved. Only copies have it. */
  modified: string | null;
  // Only a search's results have these.
  score?: number;
  first_rank?: number;
  fits?: boolean | null;
  others?: Picture[];
}

interface Page {
  results: Picture[];
  more: boolean;
  total?: number;
  nothing_fits?: boolean;
  notes?: string[];
}

interface Reranked extends Page {
  method: string;
  judged: boolean;
  grid: string | null;
  heats: string[];
}

interface Caption {
  caption: string;
  reference_caption: string;
}

interface Facet {
  column: string;
  label: string;
  kind: "choice" | "list" | "numbers" | "dates" | "stars";
  values: string[];
  low: string;
  high: string;
}

interface Folder {
  id: string;
  name: string;
  images: number;
}

interface Status {
  name: string;
  state: "indexing" | "ready" | "failed";
  images: number;
  done: number;
  total: number;
  message: string;
  version: number;
  removed: number;
  skipped: Record<string, string>;
  columns: string[];
  steering: boolean;
  captions: boolean;
  topk: number | null;
  downloads: boolean;
  people: boolean;
  video_extensions: string[];
  why_no_filters: string;
  task: string;
  tasks: string[];
  respects: string[];
  fields: string[];
  limits: Record<string, number>;
  max_upload: number;
}

// What the page keeps.

interface Reference {
  /** That of a picture, of an upload, or of a video's frame. */
  id: string;
  box: Box | null;
}

/** A column is this value, has it in a list, or is at least or at most this value. */
interface Filter {
  test: "is" | "has" | "min" | "max";
  column: string;
  value: string;
}

/** All that the address holds. */
interface Query {
  references: Reference[];
  text: string;
  avoid: string[];
  keep: string;
  task: string;
  /** A picture's id for each respect. */
  borrow: Record<string, string>;
  like: string[];
  unlike: string[];
  /** The user's own caption. */
  caption: Caption | null;
  filters: Filter[];
  under: string;
  where: string;
  group_by: string;
  copies: boolean;
  /** The names and values of the API's fields that have no control. */
  others: [string, string][];
}

/** What the fields hold, which may not have been searched for yet. */
interface Draft {
  text: string;
  avoid: string;
  keep: string;
  where: string;
  /** Null until the user edits it. */
  caption: string | null;
}

interface Results {
  /** Whether they answer a search, or are the folder's pictures by name. */
  ranked: boolean;
  pictures: Picture[];
  /** Where the next page begins, or null after the last. */
  next: number | null;
  total: number;
  nothingFits: boolean;
  notes: string[];
}

interface Assistant {
  working: "caption" | "rerank" | null;
  caption: Caption | null;
  reranked: Reranked | null;
  notes: string[];
}

/** How many results were shown, and how far the page was scrolled. */
interface Place {
  shown: number;
  scroll: number;
}

interface Viewer {
  kind: "viewer";
  picture: Picture;
  video: "off" | "playing" | "unplayable";
  note: string;
}

type Dialog =
  | Viewer
  | { kind: "pointer"; place: number; picture: Picture; box: Box }
  | { kind: "grids"; reranked: Reranked; round: number };

interface State {
  // The server's.
  status: Status;
  facets: Facet[];
  folders: Folder[];
  /** The pictures that the query names, by id. Null stands for one that has gone. */
  named: Map<string, Picture | null>;
  /** The boxes of the people in a picture, by its id or its frame's. */
  people: Map<string, Box[]>;
  /** Null until the first have come, and after a failure. */
  results: Results | null;
  assistant: Assistant;
  searching: boolean;
  /** Whether the folder has changed since the search. */
  stale: boolean;
  uploading: number;
  offline: string;
  error: string;

  // The user's.
  query: Query;
  draft: Draft;
  /** The ids of the files to download. */
  selected: string[];
  /** The keys of the results whose copies are shown. */
  unfolded: string[];
  /** The key of the picture at which Tab enters the results. */
  cursor: string;
  dialog: Dialog | null;
  /** The key of the filter whose controls are open. */
  panel: string;
  /** What the next borrowed picture is to lend. */
  respect: string;
  allFilters: boolean;
  optionsOpen: boolean;
  dragging: boolean;
}
