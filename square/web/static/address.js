// Reads a query from the page's address, and writes it there.
import { EMPTY_QUERY, frameId, splitFrameId, WHOLE } from "./query.js";

const TEXTS = /** @type {const} */ (["text", "keep", "task", "under", "where", "group_by"]);
const LISTS = /** @type {const} */ (["avoid", "like", "unlike"]);
const REFERENCES = ["image", "reference"];
const WITH_CONTROLS = [...TEXTS, ...LISTS, ...REFERENCES, "box", "borrow", "caption"];
const TESTS = /** @type {const} */ (["is", "has", "min", "max"]);
const TIME = /^[\d:.]+$/;
// Older addresses name the dates so.
const SPELLINGS = new Map([
  ["from", "min.taken"],
  ["to", "max.taken"],
]);

/**
 * @param {string} search
 * @param {Status} status It says which fields the API takes, and which files are videos.
 * @returns {Query}
 */
export function fromAddress(search, { fields, video_extensions }) {
  const address = new URLSearchParams(search);
  const references = readReferences(address);
  const frames = atTimes(references, address.getAll("at"), video_extensions);
  // Times that do not fit stay among the other fields, so that the server says what is wrong with them.
  if (frames) address.delete("at");
  const pairs = [...address].filter(([, value]) => value);
  const caption = address.get("caption");
  const query = {
    ...EMPTY_QUERY,
    references: frames ?? references,
    borrow: Object.fromEntries(address.getAll("borrow").map((pair) => splitOnce(pair, "="))),
    caption: caption ? { caption, reference_caption: address.get("reference_caption") ?? "" } : null,
    filters: pairs.flatMap(([name, value]) => readFilter(name, value) ?? []),
    copies: Boolean(address.get("copies")),
    others: pairs.filter(([name]) => fields.includes(name) && !WITH_CONTROLS.includes(name)),
  };
  for (const name of TEXTS) query[name] = address.get(name)?.trim() ?? "";
  for (const name of LISTS) query[name] = address.getAll(name).filter(Boolean);
  return query;
}

/** @param {Query} query */
export function toAddress(query) {
  const { references } = query;
  const address = new URLSearchParams();
  /** @type {(name: string, value: string | undefined) => void} */
  const add = (name, value) => {
    if (value) address.append(name, value);
  };
  for (const { id, box } of references) {
    const { file, time } = splitFrameId(id);
    add("image", file);
    add("at", time);
    // If one reference has a box, each needs one, so that their order pairs them up.
    if (references.some((other) => other.box)) add("box", (box ?? WHOLE).join());
  }
  for (const name of TEXTS) add(name, query[name]);
  for (const name of LISTS) for (const value of query[name]) add(name, value);
  for (const [respect, id] of Object.entries(query.borrow)) add("borrow", `${respect}=${id}`);
  for (const { test, column, value } of query.filters) add(`${test}.${column}`, value);
  for (const [name, value] of query.others) add(name, value);
  add("caption", query.caption?.caption);
  add("reference_caption", query.caption?.reference_caption);
  if (query.copies) add("copies", "1");
  return address.size ? `/?${address}` : "/";
}

/**
 * @param {URLSearchParams} address
 * @returns {Reference[]}
 */
function readReferences(address) {
  const ids = REFERENCES.flatMap((name) => address.getAll(name)).filter(Boolean);
  const boxes = address.getAll("box");
  return ids.map((id, place) => ({ id, box: readBox(boxes[place]) }));
}

/**
 * The references, with each video as its frame. Null unless there is one time for each video.
 * @param {Reference[]} references
 * @param {string[]} times
 * @param {string[]} extensions Those of videos.
 */
function atTimes(references, times, extensions) {
  const videos = references.filter(({ id }) =>
    extensions.some((end) => id.toLowerCase().endsWith(`.${end}`)),
  );
  if (times.length !== videos.length || !times.every((time) => TIME.test(time))) return null;
  return references.map((reference) => {
    const time = times[videos.indexOf(reference)];
    return time ? { ...reference, id: frameId(reference.id, time) } : reference;
  });
}

/**
 * The server says what is wrong with a box, if anything is.
 * @param {string | undefined} text
 */
function readBox(text) {
  if (!text || text === WHOLE.join()) return null;
  return /** @type {Box} */ (text.split(",").map(Number));
}

/**
 * A filter is written `is.size=M` or `max.price=50`.
 * @param {string} name
 * @param {string} value
 * @returns {Filter | null}
 */
function readFilter(name, value) {
  const [word, column] = splitOnce(SPELLINGS.get(name) ?? name, ".");
  const test = TESTS.find((known) => known === word);
  return test && column ? { test, column, value } : null;
}

/**
 * @param {string} text
 * @param {string} separator
 */
function splitOnce(text, separator) {
  const [first, ...rest] = text.split(separator);
  return [first, rest.join(separator)];
}
