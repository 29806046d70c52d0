// Fetches the results a page at a time.
import * as api from "../api.js";
import { isSearch, requestOf, scopeOf } from "../query.js";
import { showError, state, update } from "../state.js";

const PAGE = 60;

// That of the search on show.
let searchSignal = AbortSignal.abort();
/** @type {Promise<void> | null} */
let loading = null;

/**
 * How many results to ask for at once, so that they cover the `shown` ones.
 * @param {number} shown
 */
export function covering(shown) {
  return Math.min(api.MAX_TOP, Math.max(PAGE, shown));
}

/**
 * @param {Page} page
 * @param {Results | null} before The pages before it.
 * @returns {Results}
 */
export function resultsOf(page, before = null) {
  const pictures = [...(before?.pictures ?? []), ...page.results];
  return {
    ranked: page.total === undefined,
    pictures,
    next: page.more ? pictures.length : null,
    total: page.total ?? pictures.length,
    nothingFits: before?.nothingFits ?? page.nothing_fits ?? false,
    notes: before?.notes ?? page.notes ?? [],
  };
}

/**
 * Replaces the results, with at least `wanted` if there are so many.
 * @param {number} wanted
 * @param {AbortSignal} signal
 */
export async function loadResults(wanted, signal) {
  searchSignal = signal;
  let results = resultsOf(await fetchPage(0, covering(wanted), signal));
  while (results.next !== null && results.next < wanted) {
    results = resultsOf(await fetchPage(results.next, covering(wanted - results.next), signal), results);
  }
  update({ results });
}

/** Adds the next page, if there is one. */
export function loadMore() {
  loading ??= addPage().finally(() => {
    loading = null;
  });
  return loading;
}

async function addPage() {
  const { results, searching } = state;
  if (searching || !results?.next) return;
  try {
    const page = await fetchPage(results.next, PAGE, searchSignal);
    // The model may have put the results in another order meanwhile.
    if (state.results === results) update({ results: resultsOf(page, results) });
  } catch (error) {
    if (state.results === results && !state.searching) update({ results: { ...results, next: null } });
    showError(error);
  }
}

/**
 * @param {number} offset
 * @param {number} top
 * @param {AbortSignal} signal
 */
function fetchPage(offset, top, signal) {
  const { query, assistant } = state;
  if (isSearch(query)) return api.search({ ...requestOf(query, assistant.caption), offset, top }, signal);
  return api.gallery({ ...scopeOf(query), offset: String(offset), top: String(top) }, signal);
}
