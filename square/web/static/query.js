// A query in its three forms: the address, the controls and the API's request.
import { $, copyOf } from "./common.js";
import { status } from "./status.js";

const PLAIN = ["text", "keep", "under", "where", "group_by", "from", "to"];
const LISTS = ["image", "box", "avoid", "like", "unlike"];
export const WHOLE = "0,0,1,1";
// What belongs to one set of words and pictures, and goes when they change.
export const FORGOTTEN = { caption: "", reference_caption: "", like: [], unlike: [] };

// The server's fields that have no control here. They go from the address to the request as they are.
const otherFields = () => (status?.fields ?? []).filter((name) => ![...PLAIN, ...LISTS, "reference", "caption"].includes(name));

export function fromAddress() {
  const address = new URLSearchParams(location.search);
  const fields = [...PLAIN, "caption", "reference_caption", "copies"].map((name) => [name, address.get(name) ?? ""]);
  const lists = [...LISTS, ...otherFields()].map((name) => [name, address.getAll(name)]);
  const query = Object.fromEntries([...lists, ...fields]);
  query.image.push(...address.getAll("reference"));
  return query;
}

export function toAddress(query) {
  const box = query.box.every((one) => one === WHOLE) ? [] : query.box;
  const pairs = Object.entries({ ...query, box }).flatMap(([name, values]) => [values].flat().filter(Boolean).map((v) => [name, v]));
  return pairs.length ? `/?${new URLSearchParams(pairs)}` : "/";
}

export const boxOf = (query, id) => query.box[query.image.indexOf(id)] ?? WHOLE;

export function fromControls() {
  const query = { ...fromAddress() };
  const text = $("#text").value.trim();
  if (text !== query.text) Object.assign(query, FORGOTTEN);
  for (const name of PLAIN) query[name] = $(`#${name}`).value;
  query.text = text;
  if (query.keep === "0.5") query.keep = "";
  query.avoid = $("#avoid").value.split(",").map((thing) => thing.trim()).filter(Boolean);
  query.copies = $("#copies").checked ? "1" : "";
  return query;
}

export function toControls(query, { onRemove, onPoint }) {
  for (const name of ["under", "group_by"]) choose($(`#${name}`), query[name]);
  for (const name of ["text", "where", "from", "to"]) $(`#${name}`).value = query[name];
  $("#avoid").value = query.avoid.join(", ");
  $("#keep").value = query.keep || 0.5;
  $("#copies").checked = Boolean(query.copies);
  enableControls();
  const wide = innerWidth > 720;
  $("#text").placeholder = query.image.length ? "Like this, but…" : wide ? "Describe a picture, or drop one here" : "Describe a picture";
  const rare = Boolean(query.from || query.to || query.copies || (query.where && $("#where").closest(".rare")));
  if (rare) $("#more").ariaExpanded = "true";
  $("#toggle").classList.toggle("set", Boolean(rare || query.avoid.length || query.keep || query.under || query.where || query.group_by));
  $("#references").replaceChildren(
    ...query.image.map((id) => {
      const item = copyOf("#reference");
      const name = id.startsWith("upload:") ? "Your picture" : id;
      Object.assign($("img", item), { src: `/api/image?${new URLSearchParams({ id })}`, alt: name });
      Object.assign($(".point", item), { title: `Point at a part of ${name}`, onclick: () => onPoint(id) });
      Object.assign($("button", item), { ariaLabel: `Remove ${name}`, onclick: () => onRemove(id) });
      $(".point", item).onkeydown = (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), onPoint(id));
      $(".frame", item).hidden = boxOf(query, id) === WHOLE;
      placeFrame($(".frame", item), boxOf(query, id).split(",").map(Number));
      return item;
    }),
  );
}

export function placeFrame(frame, [left, top, right, bottom]) {
  frame.style.inset = [top, 1 - right, 1 - bottom, left].map((part) => `${100 * part}%`).join(" ");
}

// Keep weighs a picture against words, and Avoid steers a search that there must first be.
export function enableControls() {
  const [picture, text, avoid] = [fromAddress().image.length, $("#text").value.trim(), $("#avoid").value.trim()];
  $("#keep").disabled = !(picture && (text || avoid));
  $("#avoid").disabled = $("#copies").disabled = !(picture || text);
}

// An address may name a value that the list does not have.
export function choose(select, value) {
  if (![...select.options].some((option) => option.value === value)) select.add(new Option(value, value));
  select.value = value;
}

export function toRequest(query) {
  const { image, text, avoid, keep, under, group_by, caption, reference_caption, like, unlike, from, to } = query;
  const dates = [from && `taken >= '${from}'`, to && `taken <= '${to}'`].filter(Boolean);
  const where = dates.length && query.where ? [`(${query.where}\n)`, ...dates].join(" and ") : query.where || dates.join(" and ");
  const others = otherFields().filter((name) => query[name].length);
  return {
    ...{ reference: image, text, avoid, under, where, group_by, like, unlike },
    box: image.map((id) => boxOf(query, id)),
    keep: keep ? Number(keep) : null,
    caption: caption ? { caption, reference_caption } : null,
    distinct: !query.copies,
    ...Object.fromEntries(others.map((name) => [name, query[name].length > 1 ? query[name] : query[name][0]])),
  };
}
