// A query in its three forms: the address, the controls and the API's request.
import { $, copyOf } from "./common.js";

const PLAIN = ["text", "keep", "under", "where", "group_by"];

export function fromAddress() {
  const address = new URLSearchParams(location.search);
  const fields = [...PLAIN, "caption", "reference_caption"].map((name) => [name, address.get(name) ?? ""]);
  return { image: address.getAll("image"), avoid: address.getAll("avoid"), ...Object.fromEntries(fields) };
}

export function toAddress(query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().filter(Boolean).map((v) => [name, v]));
  return pairs.length ? `/?${new URLSearchParams(pairs)}` : "/";
}

export function fromControls() {
  const query = { ...fromAddress() };
  const text = $("#text").value.trim();
  // An edited caption belongs to the words that it was written for.
  if (text !== query.text) Object.assign(query, { caption: "", reference_caption: "" });
  for (const name of PLAIN) query[name] = $(`#${name}`).value;
  query.text = text;
  if (query.keep === "0.5") query.keep = "";
  query.avoid = $("#avoid").value.split(",").map((thing) => thing.trim()).filter(Boolean);
  return query;
}

export function toControls(query, onRemove) {
  for (const name of ["under", "group_by"]) choose($(`#${name}`), query[name]);
  $("#text").value = query.text;
  $("#where").value = query.where;
  $("#avoid").value = query.avoid.join(", ");
  $("#keep").value = query.keep || 0.5;
  $("#keep").disabled = !query.image.length;
  const wide = innerWidth > 720;
  $("#text").placeholder = query.image.length ? "Like this, but…" : wide ? "Describe a picture, or drop one here" : "Describe a picture";
  $("#toggle").classList.toggle("set", Boolean(query.avoid.length || query.keep || query.under || query.where || query.group_by));
  $("#references").replaceChildren(
    ...query.image.map((id) => {
      const item = copyOf("#reference");
      const name = id.startsWith("upload:") ? "Your picture" : id;
      Object.assign($("img", item), { src: `/api/image?${new URLSearchParams({ id })}`, alt: name, title: name });
      Object.assign($("button", item), { ariaLabel: `Remove ${name}`, onclick: () => onRemove(id) });
      return item;
    }),
  );
}

// An address may name a value that the list does not have.
export function choose(select, value) {
  if (![...select.options].some((option) => option.value === value)) select.add(new Option(value, value));
  select.value = value;
}

export function toRequest({ image, text, avoid, keep, under, where, group_by, caption, reference_caption }) {
  const edited = caption ? { caption, reference_caption } : null;
  return { images: image, text, avoid, keep: keep ? Number(keep) : null, under, where, group_by, caption: edited };
}
