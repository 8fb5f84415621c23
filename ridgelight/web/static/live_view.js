// The live view: preview, advice and result. Each state has a distinct title, so none relies on color.

import { fetchBitmap, pollJson, sleep } from "./api.js";
import { coalesceCalls, createElement, drawBitmap, setText } from "./dom.js";

const CIRCLE_PATH = "M12 2a10 10 0 1 0 .01 0z";
const HAND_PATH = "M8 13V5.5a1.4 1.4 0 0 1 2.8 0V11V3.8a1.4 1.4 0 0 1 2.8 0V11V5a1.4 1.4 0 0 1 2.8 0v6.5V8a1.4 1.4 0 0 1 2.8 0v7a6.5 6.5 0 0 1-11.8 3.8L4 13.6a1.4 1.4 0 0 1 2.3-1.6L8 14.2z";
const CLOCK_PATH = `${CIRCLE_PATH}M12 6.5V12l3.5 2`;
const WARNING_PATH = "M12 3 2 20.5h20zM12 10v5M12 17.7v.1";
const CHECK_PATH = `${CIRCLE_PATH}M7 12.5l3.4 3.4L17 9`;
const TITLE_AND_ICON_BY_STATE = {
  starting: ["Starting", CLOCK_PATH],
  ready: ["Ready", HAND_PATH],
  awaiting_claim: ["Badge first", "M2 5h20v14H2zM8 9a2 2 0 1 0 .01 0zM5 16h6M14 10h5M14 14h4"],
  placing: ["Hand in view", HAND_PATH],
  scanning: ["Scanning", "M3 8V3h5M16 3h5v5M21 16v5h-5M8 21H3v-5M6 12h12"],
  // This state also follows a rejection, so its title must be neutral.
  withdraw: ["Finished", `${CIRCLE_PATH}M12 7v10M8 13l4 4 4-4`],
  paused: ["Paused", CLOCK_PATH],
  fault: ["Out of service", WARNING_PATH],
  match: ["Recognised", CHECK_PATH],
  no_match: ["Not recognised", `${CIRCLE_PATH}M8.3 8.3l7.4 7.4M15.7 8.3l-7.4 7.4`],
  retake: ["Try again", "M20 12a8 8 0 1 1-2.4-5.7L20 8.5M20 3.5v5h-5"],
  pending: ["Please wait", CLOCK_PATH],
  granted: ["Come in", CHECK_PATH],
  denied: ["No entry", `${CIRCLE_PATH}M7 12h10`],
  undelivered: ["Door not opened", WARNING_PATH],
};
const DISCONNECTED_STATUS = { phase: "fault", message: "No contact with the station.", isDisconnected: true };
const POLL_INTERVAL_MS = { handInView: 80, idle: 200, hidden: 1000 };

const createSvgElement = (tagName) => document.createElementNS("http://www.w3.org/2000/svg", tagName);

/** Poll the status, render it into `root`, and pass each status to `onStatus`. */
export async function mountLiveView(root, onStatus = () => {}) {
  const [icon, iconPath] = [createSvgElement("svg"), createSvgElement("path")];
  icon.setAttribute("viewBox", "0 0 24 24");
  icon.ariaHidden = "true";
  icon.append(iconPath);
  const canvas = createElement("canvas", { role: "img", ariaLabel: "Camera preview" });
  const paragraphs = ["enrolling", "title", "identity", "message"].map((className) => createElement("p", { className, dir: "auto" }));
  const preview = createElement("div", { className: "preview" }, canvas, createElement("div", { className: "target" }));
  const statusPanel = createElement("div", { className: "status-panel", role: "status" }, paragraphs[0], icon, ...paragraphs.slice(1));
  root.append(createElement("div", {}, preview, statusPanel));

  const updatePreview = coalesceCalls(async () => drawBitmap(canvas, await fetchBitmap("preview.jpg").catch(() => null)));
  let previousFrameNumber;
  for (;;) {
    const status = await pollJson("status").catch(() => DISCONNECTED_STATUS);
    const state = status.access ?? status.outcome ?? (status.awaiting_claim ? "awaiting_claim" : status.phase);
    const [title, pathData] = TITLE_AND_ICON_BY_STATE[state];
    Object.assign(root.dataset, { phase: status.phase, state });
    root.style.setProperty("--name-length", status.identity?.length ?? 1);
    iconPath.setAttribute("d", pathData);
    const texts = [status.enrolling && `Enrolling: ${status.enrolling}`, title, status.identity, status.message];
    paragraphs.forEach((paragraph, index) => setText(paragraph, texts[index] ?? ""));
    const isHidden = root.hidden || document.hidden;
    if (status.isDisconnected) drawBitmap(canvas, null);
    else if (status.frame !== previousFrameNumber && !isHidden) updatePreview();
    previousFrameNumber = status.frame;
    onStatus(status);
    await sleep(POLL_INTERVAL_MS[isHidden ? "hidden" : status.hand ? "handInView" : "idle"]);
  }
}
