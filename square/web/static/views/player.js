// Plays a video in the large view, from the moment that matched. Until then, that moment's frame shows.
import { updateViewer, viewing } from "../actions/viewing.js";
import { find, setSource, showText } from "../dom.js";
import { clock } from "../format.js";
import { state } from "../state.js";

const video = find("#player", HTMLVideoElement);

/** @param {Viewer | null} viewer */
export function drawPlayer(viewer) {
  const time = viewer?.picture.time ?? 0;
  const address = viewer?.picture.video;
  const isPlaying = viewer?.video === "playing";
  showText(find("#play"), address && viewer.video === "off" ? `▶ Play from ${clock(time)}` : "");
  find("#viewer .shot").hidden = isPlaying;
  video.hidden = !isPlaying;
  if (isPlaying) {
    setSource(video, `${address}#t=${time}`);
  } else if (video.src) {
    // Only this stops the sound and the download.
    setSource(video, "");
    video.load();
  }
}

/** The picture on show, which is another frame once its video has played on. */
export function shownPicture() {
  const viewer = viewing();
  if (viewer?.video !== "playing" || !video.videoWidth) return viewer?.picture;
  return { ...viewer.picture, time: Number(video.currentTime.toFixed(3)), box: null };
}

function giveUp() {
  if (viewing()?.video !== "playing") return;
  updateViewer({ video: "unplayable", note: "This browser cannot play this video, so here is its frame." });
}

find("#play").addEventListener("click", () => {
  if (!state.status.downloads) {
    updateViewer({ video: "unplayable", note: "This server plays videos only with --allow-downloads." });
    return;
  }
  updateViewer({ video: "playing" });
  video.focus();
});
video.addEventListener("error", giveUp);
// A browser that lacks the picture's codec may still play the sound, with no error.
video.addEventListener("loadedmetadata", () => {
  if (!video.videoWidth) giveUp();
});
