// Puts numbers, times and a catalogue's cells into words.

// A closing tag, a tag that needs none, or an entity. A bare "<M>" or "a < b" is no sign of HTML.
const HTML = /<\/[a-z][a-z\d]*\s*>|<(br|p|li)\b[^<>]*>|&([a-z]+|#\d+|#x[\da-f]+);/i;
// The page's security policy would log an error for each style and handler, even in an inert document.
const STYLE = /<style\b.*?<\/style>/gi;
const TAG_WITH_ATTRIBUTES = /<([a-z][a-z\d]*) (?:"[^"]*"|'[^']*'|[^<>"'])*>/gi;
const BLOCKS = "address, blockquote, br, dd, div, dt, h1, h2, h3, h4, h5, h6, hr, li, p, pre, section, tr";

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Such as 0:07 or 1:02:03.
 * @param {number} time In seconds.
 */
export function clock(time) {
  const hours = Math.floor(time / 3600);
  const minutes = String(Math.floor(time / 60) % 60);
  const seconds = String(Math.floor(time) % 60).padStart(2, "0");
  return hours ? `${hours}:${minutes.padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

/**
 * @param {number} price
 * @param {string | null} currency An ISO code or a symbol.
 */
export function money(price, currency) {
  const unit = currency ?? "";
  if (/^[A-Z]{3}$/.test(unit)) return price.toLocaleString(undefined, { style: "currency", currency: unit });
  const amount = price.toLocaleString(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 3 });
  return /\p{Sc}$/u.test(unit) ? unit + amount : `${amount} ${unit}`.trim();
}

/** @param {string | number | boolean | null | undefined} cell */
export function cellText(cell) {
  if (typeof cell === "boolean") return cell ? "yes" : "no";
  const text = String(cell ?? "");
  return HTML.test(text) ? withoutTags(text) : text;
}

/**
 * Shops write descriptions in HTML. A parsed document is inert: it runs no script and loads nothing.
 * @param {string} html
 */
function withoutTags(html) {
  const bare = html.replace(/\s+/g, " ").replace(STYLE, "").replace(TAG_WITH_ATTRIBUTES, "<$1>");
  const { body } = new DOMParser().parseFromString(bare, "text/html");
  for (const unseen of body.querySelectorAll("script, style, noscript, iframe")) unseen.remove();
  for (const item of body.querySelectorAll("li")) item.prepend("• ");
  for (const cell of body.querySelectorAll("td, th")) cell.after(" ");
  for (const block of body.querySelectorAll(BLOCKS)) {
    block.before("\n");
    block.after("\n");
  }
  return body.textContent.replace(/\s*\n\s*/g, "\n").trim();
}

/**
 * A value to filter by, as a cell would show it.
 * @param {string} value
 */
export function valueText(value) {
  return cellText(value === "true" || value === "false" ? value === "true" : value);
}

/** @param {string} least */
export function starsText(least) {
  return least === "5" ? "5 ★" : `${least} ★ or more`;
}
