// The calls to the server. Each gives its answer, or throws an error whose message is for the user.

// The most results or ids that one request may have.
export const MAX_TOP = 200;

/**
 * Gives each picture in an answer its `key`.
 * @param {string} _
 * @param {Partial<Picture> | null} value
 */
function withKey(_, value) {
  const isPicture = value?.thumbnail && typeof value.columns === "object";
  return isPicture ? { ...value, key: JSON.stringify([value.item, value.columns]) } : value;
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
async function call(path, options) {
  const response = await fetch(`/api/${path}`, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new Error("Cannot reach the server. Is square serve still running?");
  });
  if (response.ok) return JSON.parse(await response.text(), withKey);
  const problem = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw new Error(problem.error);
}

/**
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} [signal]
 */
function post(path, body, signal) {
  const headers = { "content-type": "application/json" };
  return call(path, { method: "POST", body: JSON.stringify(body), headers, signal });
}

/** @type {() => Promise<Status>} */
export const status = () => call("status");

/** @type {() => Promise<Folder[]>} */
export const folders = () => call("folders");

/** @type {() => Promise<Facet[]>} */
export const facets = () => call("facets");

/** @type {(fields: Record<string, string>, signal: AbortSignal) => Promise<Page>} */
export const gallery = (fields, signal) => call(`gallery?${new URLSearchParams(fields)}`, { signal });

/** @type {(request: object, signal: AbortSignal) => Promise<Page>} */
export const search = (request, signal) => post("search", request, signal);

/** @type {(request: object, signal: AbortSignal) => Promise<{ caption: Caption | null, notes: string[] }>} */
export const caption = (request, signal) => post("caption", request, signal);

/** @type {(request: object, signal: AbortSignal) => Promise<Reranked>} */
export const rerank = (request, signal) => post("rerank", request, signal);

/**
 * Each of these pictures as it is now: renamed perhaps, or null if it has gone.
 * @param {string[]} ids
 * @param {AbortSignal} [signal]
 * @returns {Promise<(Picture | null)[]>}
 */
export async function pictures(ids, signal) {
  return ids.length ? (await post("pictures", { id: ids }, signal)).pictures : [];
}

/**
 * @param {string} id
 * @returns {Promise<Box[]>}
 */
export async function people(id) {
  return (await call(`people?${new URLSearchParams({ id })}`)).boxes;
}

/**
 * @param {File} file
 * @returns {Promise<string>} Its id.
 */
export async function upload(file) {
  const body = new FormData();
  body.append("file", file);
  return (await call("upload", { method: "POST", body })).id;
}

/** @param {string[]} ids */
export function originalsAddress(ids) {
  return `/api/original?${new URLSearchParams(ids.map((id) => ["id", id]))}`;
}
