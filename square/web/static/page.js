// The address holds the query. Every action changes the address, and `run` shows what it says.
import { $, call, count, showError } from "./common.js";
import { choose, fromAddress, fromControls, toAddress, toControls, toRequest } from "./query.js";
import { addPictures, showPictures, shownCount, whenUsed } from "./results.js";

const PAGE = 60;
const MAX_TOP = 200;
const ONE_GRID = 36;
let status;
// The search on show: its request, how far it has been read, and the way to abandon it.
let current;

function go(changes = {}) {
  const address = toAddress({ ...fromControls(), ...changes });
  if (address !== toAddress(fromAddress())) {
    history.replaceState(place(), "");
    history.pushState(null, "", address);
  }
  run();
}

const covering = (shown) => Math.min(MAX_TOP, Math.max(PAGE, shown));

const place = () => ({ shown: shownCount(), scroll: scrollY });

function setReferences(ids) {
  const image = [...new Set(ids)];
  if (image.length > status.max_references) {
    return showError(new Error(`A search takes at most ${status.max_references} pictures.`));
  }
  go({ image, caption: "", reference_caption: "" });
  // On a phone, this would raise the keyboard over the results.
  if (matchMedia("(hover: hover)").matches) $("#text").focus();
}

function stage(text, working = false) {
  $("#stage").textContent = text;
  $("#stage").classList.toggle("working", working);
}

async function run(from = null, fillControls = true) {
  current?.controller.abort();
  const query = fromAddress();
  const controller = new AbortController();
  const browsing = !query.image.length && !query.text;
  const search = (current = { controller, browsing, request: toRequest(query), offset: 0, more: false });
  if (fillControls) toControls(query, (id) => setReferences(query.image.filter((other) => other !== id)));
  document.title = [query.text, status.name, "square"].filter(Boolean).join(" · ");
  showError(null);
  showCaption(browsing ? null : search.request.caption, true);
  // Its place is kept, so that the results do not jump when the caption comes.
  if (status.captions && query.text) $("#written").hidden = false;
  $("#open-grid").hidden = true;
  $("#again").hidden = true;
  $("#indexing").hidden = status.state === "ready";
  $("#results").ariaBusy = "true";
  stage("");
  try {
    show(search, await fetchPage(search, 0, covering(from?.shown ?? 0)));
    scrollTo(0, from?.scroll ?? 0);
  } catch (error) {
    if (search !== current) return;
    show(search, { results: [], more: false, failed: true });
    showError(error);
  }
  if (!browsing && shownCount()) {
    // The results stay whatever becomes of the MLLM.
    await assist(search).catch((error) => search === current && stage(`Going on without the model: ${error.message}`));
  }
  if (search === current) $("#written").hidden = browsing || !search.request.caption;
}

function fetchPage({ browsing, request, controller: { signal } }, offset, top) {
  if (!browsing) return call("search", { json: { ...request, offset, top }, signal });
  return call(`gallery?${new URLSearchParams({ under: request.under, where: request.where, offset, top })}`, { signal });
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
    best.forEach((result, number) => (result.moved = result.first_rank - number - 1));
    show(search, reply);
    notes.push(...reply.notes);
    if (reply.method !== "none") done = `The model reranked the top ${best.length}.`;
    if (best.length && best.every(({ fits }) => fits === false)) done += " It says that none of them really fits.";
    $("#open-grid").hidden = !reply.grid;
    $("#open-grid").onclick = () => {
      $("#grid img").src = reply.grid;
      $("#order").textContent =
        reply.method === "none" ? "" : best.length > ONE_GRID ? "The final, among the best of the earlier grids." : `Its order: ${best.map((r) => r.first_rank).join(", ")}`;
      $("#grid").showModal();
    };
  }
  stage([done, ...notes].join(" ").trim());
}

function show(search, { results, more, total, failed }) {
  // A further page of an earlier edition must not be added to this one.
  Object.assign(search, { offset: results.length, more, edition: Symbol() });
  showPictures(results);
  $("#results").ariaBusy = "false";
  $("#heading").textContent = failed ? "" : search.browsing ? count(total, "picture") : "Best matches";
  $("#hint").hidden = !results.length;
  $("#empty").hidden = Boolean(results.length || failed);
  $("#empty").textContent = status.images ? "No picture passes these filters." : "No pictures are indexed yet.";
  loadMore();
}

async function loadMore() {
  const search = current;
  if (!search?.more || search.loading || $("#end").getBoundingClientRect().top > 2 * innerHeight) return;
  const { edition } = search;
  search.loading = true;
  try {
    const { results, more } = await fetchPage(search, search.offset, PAGE);
    if (edition === search.edition) {
      Object.assign(search, { offset: search.offset + results.length, more });
      addPictures(results);
    }
  } catch (error) {
    search.more = false;
    showError(error);
  }
  search.loading = false;
  loadMore();
}

function showCaption(written, edited) {
  $("#written").hidden = !written;
  $("#caption").value = written?.caption ?? "";
  $("#caption").disabled = !written;
  $("#apply").hidden = true;
  $("#restore").hidden = !(written && edited && status.captions);
}

async function upload(files) {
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
  if (ids.length) setReferences([...fromAddress().image, ...ids]);
  if (failure) showError(failure);
}

async function poll() {
  const before = status;
  status = await call("status");
  const { state, done, total, images, columns } = status;
  const finished = before && state !== "indexing";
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
  for (const label of document.querySelectorAll(".catalogue")) label.hidden = !columns.length;
  $("#where").title = `Columns: ${columns.join(", ")}`;
  if (!before || finished || (images && !before.images)) {
    const folders = await call("folders");
    fill($("#under"), "All folders", folders.map(({ id, name, images }) => [`${name} (${images.toLocaleString("en")})`, id]));
    fill($("#group_by"), "picture", columns.map((name) => [name, name]));
    $("#under").parentElement.hidden = !folders.length && !fromAddress().under;
  }
  // Results never move by themselves. The gallery, or a page with nothing on it, follows the index.
  const changed = before && (images !== before.images || (finished && total));
  if (!before) run(history.state);
  else if (changed && (!shownCount() || (current.browsing && (finished || !current.more) && shownCount() < MAX_TOP))) run(place(), false);
  else if (changed) $("#again").hidden = current.browsing;
  $("#indexing").hidden = state === "ready" && $("#again").hidden;
  if (state === "indexing") setTimeout(() => poll().catch(showError), 700);
}

function fill(select, none, choices) {
  const value = select.value;
  select.replaceChildren(new Option(none, ""), ...choices.map((choice) => new Option(...choice)));
  choose(select, value);
}

function submit(event, changes) {
  event.preventDefault();
  go(changes);
}

whenUsed((id, adding) => {
  // The change that led to this picture is made, so the next one starts from nothing.
  if (!adding && !current.browsing) $("#text").value = "";
  setReferences(adding ? [...fromAddress().image, id] : [id]);
});
$("#query").onsubmit = submit;
for (const name of ["keep", "under", "group_by"]) $(`#${name}`).onchange = () => go();
$("#again").onclick = () => run();
$("#toggle").onclick = () => ($("#toggle").ariaExpanded = $("#toggle").ariaExpanded !== "true");
$("#written").onsubmit = (event) =>
  submit(event, { caption: $("#caption").value.trim(), reference_caption: current.request.caption.reference_caption });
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
  if (event.dataTransfer.files.length) upload([...event.dataTransfer.files]);
  else showError(new Error("Drop a file, or copy the picture and paste it. square fetches no links."));
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  $("#text").select();
};
history.scrollRestoration = "manual";
onpopstate = ({ state }) => {
  $("dialog[open]")?.close();
  run(state);
};
onscroll = onresize = loadMore;
poll().catch(showError);
