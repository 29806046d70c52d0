// A query, and the API's request for it.
import { whereOf } from "./filters.js";

/** @type {Box} */
export const WHOLE = [0, 0, 1, 1];

/** @type {Query} */
export const EMPTY_QUERY = {
  references: [],
  text: "",
  avoid: [],
  keep: "",
  task: "",
  borrow: {},
  like: [],
  unlike: [],
  caption: null,
  filters: [],
  under: "",
  where: "",
  group_by: "",
  copies: false,
  others: [],
};

/** What belongs to one set of words and pictures, and goes when they change. */
export const NO_FEEDBACK = { caption: null, like: [], unlike: [] };

/**
 * With nothing to search for, the page lists the folder.
 * @param {Query} query
 */
export function isSearch({ references, text, others }) {
  return references.length > 0 || text !== "" || others.some(([name]) => name === "product");
}

/**
 * @param {Query} query
 * @returns {Draft}
 */
export function draftOf({ text, avoid, keep, where }) {
  return { text, avoid: avoid.join(", "), keep, where, caption: null };
}

/**
 * @param {string} id The video's.
 * @param {number | string} time
 */
export function frameId(id, time) {
  return `${id}#t=${time}`;
}

/**
 * What `frameId` joined. Any other id has no time.
 * @param {string} id
 */
export function splitFrameId(id) {
  const match = id.match(/^(.+)#t=([\d:.]+)$/s);
  return match ? { file: match[1], time: match[2] } : { file: id, time: "" };
}

/**
 * The id of the whole picture that a result shows: its file, or its video's frame.
 * @param {Picture} picture
 */
export function frameOf({ id, time }) {
  return time === null ? id : frameId(id, time);
}

/**
 * Just what matched. Its box is kept apart, so that the user can change it.
 * @param {Picture} picture
 * @returns {Reference}
 */
export function referenceTo(picture) {
  return { id: frameOf(picture), box: picture.box };
}

/**
 * The ids of all its pictures, in whatever role.
 * @param {Query} query
 */
export function idsOf({ references, like, unlike, borrow }) {
  return [...references.map(({ id }) => id), ...like, ...unlike, ...Object.values(borrow)];
}

/**
 * @param {Query} query
 * @param {(id: string) => string} newId
 * @returns {Query}
 */
export function withIds(query, newId) {
  const borrowed = Object.entries(query.borrow).map(([respect, id]) => [respect, newId(id)]);
  return {
    ...query,
    references: query.references.map((reference) => ({ ...reference, id: newId(reference.id) })),
    like: query.like.map(newId),
    unlike: query.unlike.map(newId),
    borrow: Object.fromEntries(borrowed),
  };
}

/**
 * The fields that limit the results. The folder's list takes them too.
 * @param {Query} query
 */
export function scopeOf({ under, filters, where, group_by }) {
  return { under, where: whereOf(filters, where), group_by };
}

/**
 * @param {Query} query
 * @param {Caption | null} caption The model's, which the user's own overrides.
 */
export function requestOf(query, caption) {
  const { references, text, avoid, task, borrow, like, unlike } = query;
  const hasBoxes = references.some(({ box }) => box);
  /** @type {Record<string, unknown>} */
  const request = {
    ...scopeOf(query),
    reference: references.map(({ id }) => id),
    box: hasBoxes ? references.map(({ box }) => box) : null,
    text,
    avoid,
    task,
    borrow,
    like,
    unlike,
    keep: query.keep || null,
    caption: query.caption ?? caption,
    distinct: !query.copies,
  };
  for (const [name, pairs] of Map.groupBy(query.others, ([name]) => name)) {
    const values = pairs.map(([, value]) => value);
    request[name] = values.length > 1 ? values : values[0];
  }
  return request;
}
