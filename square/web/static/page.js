// The address holds the query. Every action changes the address, and `run` shows what it says.
import { $, call, count, showError } from "./common.js";
import { pointAt } from "./pointing.js";
import { boxOf, enableControls, FORGOTTEN, fromAddress, fromControls, toAddress, toControls, toRequest } from "./query.js";
import { addPictures, connect, showPictures, shownCount } from "./results.js";
import { poll, status } from "./status.js";
import { advance, follow, openDialog } from "./trail.js";

const PAGE = 60;
const MAX_TOP = 200;
const ONE_GRID = 36;
// The search on show: its request, how far it has been read, and the way to abandon it.
let current;

async function go(changes = {}, from = null, fillControls = true) {
  await advance(toAddress({ ...fromControls(), ...editedCaption(), ...changes }));
  run(from, fillControls);
}

// A caption that was typed and not yet applied counts, as long as the words that it belongs to stay.
function editedCaption() {
  if ($("#apply").hidden || $("#text").value.trim() !== fromAddress().text) return {};
  return { caption: $("#caption").value.trim(), reference_caption: current.request.caption?.reference_caption ?? "" };
}

const covering = (shown) => Math.min(MAX_TOP, Math.max(PAGE, shown));

const place = () => ({ shown: shownCount(), scroll: scrollY });

async function setReferences(ids, changes = {}) {
  const [image, query] = [[...new Set(ids)], fromAddress()];
  if (image.length > status.max_references) {
    return showError(new Error(`A search takes at most ${status.max_references} pictures.`));
  }
  await go({ image, box: image.map((id) => boxOf(query, id)), ...FORGOTTEN, ...changes });
  // On a phone, this would raise the keyboard over the results.
  if (matchMedia("(hover: hover)").matches) $("#text").focus();
}

// The change that led to this picture is made, so the next one starts from nothing.
function startFrom(ids) {
  if (!current.browsing) $("#text").value = "";
  return setReferences(ids, { keep: "", box: [] });
}

function point(id) {
  const query = fromAddress();
  const boxes = (chosen) => query.image.map((other) => (other === id ? chosen : boxOf(query, other)));
  pointAt(id, boxOf(query, id), (chosen) => go({ ...FORGOTTEN, box: boxes(chosen) }));
}

function mark(kind, id) {
  const query = fromAddress();
  const marks = Object.fromEntries(["like", "unlike"].map((name) => [name, query[name].filter((other) => other !== id)]));
  if (!query[kind].includes(id)) marks[kind].push(id);
  go({ text: query.text, ...marks }, place());
}

function stage(text, working = false) {
  $("#stage").textContent = text;
  $("#stage").classList.toggle("working", working);
}

async function run(from = null, fillControls = true) {
  current?.controller.abort();
  const query = fromAddress();
  const controller = new AbortController();
  const browsing = !query.image.length && !query.text && !query.product.length;
  const search = (current = { controller, browsing, request: toRequest(query), offset: 0, more: false });
  if (fillControls) toControls(query, { onRemove: (id) => setReferences(query.image.filter((other) => other !== id)), onPoint: point });
  document.title = [query.text, status.name, "square"].filter(Boolean).join(" · ");
  showError(null);
  showCaption(browsing ? null : search.request.caption, true);
  // Its place is kept, so that the results do not jump when the caption comes.
  if (status.captions && query.text) $("#written").hidden = false;
  $("#marks").hidden = !query.like.length && !query.unlike.length;
  $("#marks").textContent = `Clear ${count(query.like.length + query.unlike.length, "mark")}`;
  $("#open-grid").hidden = true;
  $("#again").hidden = true;
  $("#indexing").hidden = status.state === "ready";
  $("#results").ariaBusy = "true";
  stage("");
  try {
    show(search, await fetchPage(search, 0, covering(from?.shown ?? 0)));
    while (search === current && search.more && shownCount() < from?.shown) await fetchMore();
    if (search === current) scrollTo(0, from?.scroll ?? 0);
  } catch (error) {
    if (search !== current) return;
    show(search, { results: [], more: false, failed: true });
    showError(error);
  }
  if (!browsing && shownCount()) {
    // The results stay whatever becomes of the MLLM.
    await assist(search).catch((error) => search === current && stage(`Going on without the model: ${error.message}`));
  }
  if (search !== current) return;
  // Where the model wrote no caption, the user may.
  $("#written").hidden = browsing || !(search.request.caption || (status.captions && query.text));
  $("#caption").disabled = false;
  $("#caption").placeholder = "Describe the picture that you want";
}

function fetchPage({ browsing, request, controller: { signal } }, offset, top) {
  if (!browsing) return call("search", { json: { ...request, offset, top }, signal });
  const { under, where, group_by } = request;
  return call(`gallery?${new URLSearchParams({ under, where, group_by, offset, top })}`, { signal });
}

async function assist(search) {
  const { signal } = search.controller;
  const ask = (path) => call(path, { json: { ...search.request, top: covering(Math.max(shownCount(), status.topk ?? 0)) }, signal });
  const notes = [];
  if (status.captions && search.request.text && !search.request.caption) {
    stage("First pass. The model is writing a caption…", true);
    const reply = await ask("caption");
    notes.push(...reply.notes);
    if (reply.caption) {
      search.request = { ...search.request, caption: reply.caption };
      showCaption(reply.caption, false);
      show(search, await ask("search"));
    }
  }
  let done = search.request.caption ? "Searched with the caption." : "";
  if (status.topk) {
    stage(`The model is reranking the top ${status.topk}…`, true);
    const reply = await ask("rerank");
    const best = reply.results.slice(0, status.topk);
    best.forEach((result, number) => Object.assign(result, { moved: result.first_rank - number - 1, judged: reply.judged }));
    show(search, reply);
    notes.push(...reply.notes);
    if (reply.method !== "none") done = `The model reranked the top ${best.length}.`;
    $("#open-grid").hidden = !reply.grid;
    $("#open-grid").onclick = () => {
      $("#grid img").src = reply.grid;
      $("#order").textContent =
        reply.method === "none" ? "" : best.length > ONE_GRID ? "The final, among the best of the earlier grids." : `Its order: ${best.map((r) => r.first_rank).join(", ")}`;
      openDialog($("#grid"));
    };
  }
  stage([done, ...new Set(notes)].join(" ").trim());
}

function show(search, { results, liked, more, total, failed, nothing_fits }) {
  // A further page of an earlier edition must not be added to this one.
  Object.assign(search, { offset: results.length, more, edition: Symbol() });
  showPictures(results, liked);
  $("#results").ariaBusy = "false";
  $("#heading").textContent = failed ? "" : search.browsing ? count(total, "picture") : nothing_fits ? "The nearest" : "Best matches";
  $("#nothing").hidden = !nothing_fits;
  $("#hint").hidden = !results.length;
  $("#empty").hidden = Boolean(results.length || failed);
  $("#empty").textContent = status.images ? "No picture passes these filters." : "No pictures are indexed yet.";
  loadMore();
}

async function loadMore() {
  while (current?.more && $("#end").getBoundingClientRect().top < 2 * innerHeight) await fetchMore();
}

function fetchMore() {
  const search = current;
  const { edition } = search;
  if (!search.more) return;
  search.loading ??= fetchPage(search, search.offset, PAGE)
    .then(({ results, more }) => {
      if (search !== current || edition !== search.edition) return;
      Object.assign(search, { offset: search.offset + results.length, more });
      addPictures(results);
    })
    .catch((error) => {
      search.more = false;
      showError(error);
    })
    .finally(() => (search.loading = null));
  return search.loading;
}

function showCaption(written, edited) {
  $("#written").hidden = !written;
  $("#caption").value = written?.caption ?? "";
  $("#caption").disabled = !written;
  $("#caption").placeholder = "…";
  $("#apply").hidden = true;
  $("#restore").hidden = !(written && edited && status.captions);
}

async function upload(files, afresh = false) {
  if (!files.length) return;
  const ids = [];
  $("#pick").ariaBusy = "true";
  let failure = null;
  for (const file of files.slice(0, status.max_references + 1)) {
    try {
      if (file.size > status.max_upload) throw new Error(`an upload may have at most ${status.max_upload / 1e6} MB`);
      const body = new FormData();
      body.append("file", file);
      ids.push((await call("upload", { method: "POST", body })).id);
    } catch (error) {
      failure = new Error(`${file.name}: ${error.message}`);
    }
  }
  $("#pick").ariaBusy = "false";
  if (ids.length) await (afresh ? startFrom(ids) : setReferences([...fromAddress().image, ...ids]));
  if (failure) showError(failure);
}

function followIndex(before) {
  if (!before) return run(history.state);
  const settled = status.version !== before.version;
  const changed = status.images !== before.images || (settled && (before.version || status.total));
  // New pictures never move a search's results by themselves, but those that have gone must leave.
  const follows = current.browsing ? settled || (!current.more && shownCount() < MAX_TOP) : status.removed !== before.removed;
  if (changed && (!shownCount() || follows)) run(place(), false);
  else if (changed) $("#again").hidden = current.browsing;
  $("#indexing").hidden = status.state === "ready" && $("#again").hidden;
}

function submit(event) {
  event.preventDefault();
  go();
}

connect({
  use: (id) => startFrom([id]),
  add: (id) => setReferences([...fromAddress().image, id]),
  like: (id) => mark("like", id),
  unlike: (id) => mark("unlike", id),
  liked: (id) => current.request.like.includes(id),
  more: fetchMore,
});
$("#query").onsubmit = submit;
for (const name of ["keep", "under", "group_by", "copies"]) $(`#${name}`).onchange = () => go();
$("#again").onclick = () => run();
// A year that is being typed passes through 0002 and 0020.
for (const input of [$("#from"), $("#to")]) input.onchange = () => input.validity.valid && go({}, null, false);
$("#text").oninput = $("#avoid").oninput = enableControls;
$("#marks").onclick = () => go({ like: [], unlike: [] });
for (const button of [$("#toggle"), $("#more")]) button.onclick = () => (button.ariaExpanded = button.ariaExpanded !== "true");
$("#written").onsubmit = submit;
$("#caption").oninput = () => ($("#apply").hidden = false);
$("#caption").onkeydown = (event) => event.key === "Enter" && !event.isComposing && $("#written").onsubmit(event);
$("#restore").onclick = () => go({ caption: "", reference_caption: "" });
$("#pick").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => {
  upload([...target.files]);
  target.value = "";
};
document.onpaste = (event) => {
  if (!event.clipboardData.files.length) return;
  event.preventDefault();
  upload([...event.clipboardData.files]);
};
document.ondragover = (event) => {
  event.preventDefault();
  $("#drop").hidden = !event.dataTransfer.types.includes("Files");
};
document.ondragleave = (event) => event.relatedTarget || ($("#drop").hidden = true);
document.ondrop = (event) => {
  event.preventDefault();
  $("#drop").hidden = true;
  if (event.dataTransfer.files.length) upload([...event.dataTransfer.files], !event.shiftKey);
  else showError(new Error("Drop a file, or copy the picture and paste it. square fetches no links."));
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  $("#text").select();
};
follow(place, run);
onscroll = onresize = loadMore;
poll(followIndex);
