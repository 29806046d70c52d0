// Keeps the page's count, folders and notices in step with the server.
import { $, call, count } from "./common.js";
import { choose, fromAddress } from "./query.js";

export let status;

// `onStatus` is given the status before this one, which at first is undefined.
export async function poll(onStatus) {
  const before = status;
  try {
    const now = await call("status");
    const changed = !before || now.version !== before.version || now.images !== before.images;
    const folders = changed && (now.state !== "indexing" || !before?.images) ? await call("folders") : null;
    status = now;
    if (folders) fillLists(folders);
    showStatus();
    $("#offline").hidden = true;
    onStatus(before);
  } catch (error) {
    Object.assign($("#offline"), { hidden: false, textContent: error.message });
  }
  setTimeout(() => poll(onStatus), status?.state === "indexing" ? 700 : 2000);
}

function showStatus() {
  const { state, done, total, images, columns } = status;
  $("#about").textContent = `${status.name} · ${count(images, "picture")}`;
  $("#about").title = status.message;
  $("progress").hidden = state !== "indexing";
  if (total) Object.assign($("progress"), { max: total, value: done });
  $("#indexing span").textContent = {
    indexing: total ? `Indexing: ${done.toLocaleString("en")} of ${count(total, "picture")}. You can search what is done.` : "Loading the model and looking for new pictures…",
    ready: status.message,
    failed: `Indexing stopped: ${status.message}`,
  }[state];
  for (const label of document.querySelectorAll(".steering")) label.hidden = !status.steering;
  $("#group_by").parentElement.hidden = !columns.length;
  $("#where").parentElement.classList.toggle("rare", !columns.length);
  $("#where").placeholder = columns.length ? "e.g. price < 50" : "e.g. rating >= 4";
  $("#where").title = `Columns: ${[...new Set([...columns, "taken", "camera", "rating", "width", "height", "folder"])].join(", ")}`;
  document.body.classList.toggle("downloads", status.downloads);
  const skipped = Object.entries(status.skipped).map(([name, reason]) => `${name}: ${reason}`);
  $("#skipped").hidden = !skipped.length;
  $("#skipped summary").textContent = `${skipped.length < 100 ? "" : "At least "}${count(skipped.length, "file")} could not be read`;
  if ($("#skipped p").textContent !== skipped.join("\n")) $("#skipped p").textContent = skipped.join("\n");
}

function fillLists(folders) {
  fill($("#under"), "All folders", folders.map(({ id, name, images }) => [`${name} (${images.toLocaleString("en")})`, id]));
  fill($("#group_by"), "picture", status.columns.map((name) => [name, name]));
  $("#under").parentElement.hidden = !folders.length && !fromAddress().under;
}

function fill(select, none, choices) {
  const value = select.value;
  select.replaceChildren(new Option(none, ""), ...choices.map((choice) => new Option(...choice)));
  choose(select, value);
}
