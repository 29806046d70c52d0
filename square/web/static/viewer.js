// The large view.
import { $, canMark, describe, filled } from "./common.js";
import { openDialog } from "./trail.js";

const viewer = $("#viewer");
let viewed = null;
let grid;

// `results` is the grid behind it: its pictures, and what can be done with one.
export function attach(results) {
  grid = results;
}

const position = () => grid.pictures().findIndex(({ id }) => id === viewed.id);

export function view(picture) {
  if (!picture) return;
  viewed = picture;
  // The thumbnail stands in until the large picture has come.
  const large = Object.assign(new Image(), { src: viewed.large });
  large.onload = () => large.src.endsWith(viewed.large) && ($("img", viewer).src = large.src);
  Object.assign($("img", viewer), { src: viewed.thumbnail, alt: viewed.name });
  $("#viewer-name").textContent = viewed.name.split("/").pop();
  $("#path").value = viewed.path;
  $("#copy").textContent = "Copy path";
  $("#judge").hidden = !canMark(viewed);
  $("#select").ariaPressed = grid.isSelected(viewed);
  const { taken, camera, rating, width, height } = viewed.photo;
  const facts = { taken: taken?.replace("T", " "), camera, rating, size: width && `${width} × ${height}` };
  const ranked = viewed.first_rank ? [["rank", viewed.rank], ["score", viewed.score.toFixed(3)]] : [];
  describe($(".columns", viewer), [...ranked, ...filled(viewed), ...Object.entries(facts).filter(([, value]) => value != null)]);
  openDialog(viewer);
}

async function step(by) {
  if (position() + by === grid.pictures().length) await grid.more();
  view(grid.pictures()[position() + by]);
}

viewer.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target === $("#path")) return;
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (by) step(by);
  else if (event.key === "d") $("#download").click();
};
$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
viewer.onclose = () => viewer.returnValue === "used" || grid.focus(position(), viewer.returnValue === "back");
for (const action of ["use", "add", "like", "unlike"]) {
  $(`#${action}`).onclick = () => {
    viewer.close("used");
    grid.act(action, viewed);
  };
}
$("#download").onclick = () => grid.download([viewed]);
$("#select").onclick = () => {
  grid.act("select", viewed);
  $("#select").ariaPressed = grid.isSelected(viewed);
};
$("#copy").onclick = () => {
  // navigator.clipboard does not exist on a plain http:// address other than loopback.
  $("#path").select();
  $("#copy").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
};
