// Writes the filter controls' choices as SQL. A column stays a name, and a value stays a value.

const NUMBER = /^-?\d*\.?\d+(e[+-]?\d+)?$/i;

/** @param {string} column */
const quoteName = (column) => `"${column.replaceAll('"', '""')}"`;

/** @param {string} value */
const quoteText = (value) => `'${value.replaceAll("'", "''")}'`;

/**
 * One condition that holds where all the filters do, and the user's own SQL too.
 * @param {Filter[]} filters
 * @param {string} where
 */
export function whereOf(filters, where) {
  if (!filters.length) return where;
  const groups = Map.groupBy(filters, ({ test, column }) => `${test}.${column}`);
  const conditions = [...groups.values()].map(conditionOf);
  // The line break ends a comment that the user's SQL may close with.
  if (where) conditions.push(`(${where}\n)`);
  return conditions.join(" and ");
}

/**
 * Of several values for one column, any will do.
 * @param {Filter[]} alike They have one column and one test.
 */
function conditionOf(alike) {
  const { test, column, value } = alike[0];
  const name = quoteName(column);
  const values = alike.map((filter) => filter.value);
  if (test === "is") return `${name} in (${values.map(quoteText).join(", ")})`;
  if (test === "has") return `regexp_matches(${name}, ${quoteText(listPattern(values))})`;
  const bound = NUMBER.test(value) ? value : quoteText(value);
  return `${name} ${test === "min" ? ">=" : "<="} ${bound}`;
}

/**
 * Matches a cell such as "S, M, L" that lists any of these values.
 * @param {string[]} values
 */
function listPattern(values) {
  const escaped = values.map((value) => value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return `(^|, |[;|]) *(${escaped.join("|")}) *($|, |[;|])`;
}
