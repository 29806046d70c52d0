// Reads a query from the page's address, and writes it there.
import { EMPTY_QUERY, frameId, WHOLE } from "./query.js";

const TEXTS = /** @type {const} */ (["text", "keep", "task", "under", "where", "group_by"]);
const LISTS = /** @type {const} */ (["avoid", "like", "unlike"]);
const REFERENCES = ["image", "reference"];
const WITH_CONTROLS = [...TEXTS, ...LISTS, ...REFERENCES, "box", "at", "borrow", "caption"];
const TESTS = /** @type {const} */ (["is", "has", "min", "max"]);
// Older addresses name the dates so.
const SPELLINGS = new Map([
  ["from", "min.taken"],
  ["to", "max.taken"],
]);

/**
 * @param {string} search
 * @param {string[]} fields All that the API takes.
 * @returns {Query}
 */
export function fromAddress(search, fields) {
  const address = new URLSearchParams(search);
  const pairs = [...address].filter(([, value]) => value);
  const caption = address.get("caption");
  const query = {
    ...EMPTY_QUERY,
    references: readReferences(address),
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
    add("image", id);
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
  const [boxes, times] = [address.getAll("box"), address.getAll("at")];
  return ids.map((id, place) => ({
    id: times[place] ? frameId(id, times[place]) : id,
    box: readBox(boxes[place]),
  }));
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
