// The list of recent scans, and the viewer for the selected one.

import { fetchBitmap, requestJson } from "./api.js";
import {
  coalesceCalls, createElement, createHandler, createHint, createNameElement, createOutcomeBadge,
  drawBitmap, findElement, findElements, renderChildren, setText,
} from "./dom.js";

const viewerForm = findElement("#viewer form");
const { view: viewInput, azimuth: azimuthInput, elevation: elevationInput } = viewerForm.elements;
const figures = findElements("#viewer figure");
const loadedPathByFigure = new Map();
let scans = [];
let selectedScanId;
let displayedScan;

export async function refreshScans() {
  scans = await requestJson("GET", "scans");
  renderChildren(findElement("#scans ul"), scans, () => scans.map(createScanItem));
  renderViewer();
}

const createTimeLabel = (scan) => createHint(new Date(scan.time).toLocaleTimeString(undefined, { timeStyle: "long" }) + (scan.live ? "" : ", upload"));

function createScanItem(scan) {
  const selectScan = () => {
    selectedScanId = scan.id;
    renderViewer();
  };
  const label = createNameElement(scan.identity ?? (scan.gate ? `Check: ${scan.gate}` : "Unknown hand"));
  const children = [createOutcomeBadge(scan.decision), label, createTimeLabel(scan)];
  return createElement("li", {}, createElement("button", { id: `scan-${scan.id}`, value: scan.id, onclick: selectScan }, ...children));
}

function renderViewer() {
  // The station page ignores the selection and always displays the latest scan.
  const isScansPage = findElement("main").dataset.page === "scans";
  const scan = (isScansPage && scans.find(({ id }) => id === selectedScanId)) || scans[0];
  for (const button of findElements("#scans li button")) button.ariaPressed = button.value === scan.id;
  setText(findElement("#viewer h2"), scan === scans[0] ? "Latest scan" : "Scan");
  viewerForm.hidden = findElement("#viewer .images").hidden = !scan;
  renderChildren(findElement("#decision"), scan ?? null, () =>
    scan ? [createOutcomeBadge(scan.decision), scan.identity && createNameElement(scan.identity), createTimeLabel(scan)] : [],
  );
  setText(findElement("#explanation"), scan ? formatExplanation(scan) : "There are no recent scans.");
  const nearestName = scan?.nearest ?? null;
  renderChildren(findElement("#nearest-name"), nearestName, () => (nearestName ? [": ", createNameElement(nearestName)] : []));
  if (scan?.id !== displayedScan?.id) for (const figure of figures) clearFigure(figure, scan);
  displayedScan = scan;
  updateFigures();
}

function formatExplanation({ score, threshold, gate, reason }) {
  if (gate) return `Rejected by the check “${gate}”. ${reason}`;
  if (score == null || threshold == null) return `No score: ${reason}.`;
  const relation = score <= threshold ? "within" : "beyond";
  return `The distance to the nearest enrolled sample is ${score.toFixed(3)}, ${relation} the threshold of ${threshold.toFixed(3)}. Smaller is more similar.`;
}

function clearFigure(figure, scan, state = "loading") {
  const { subject } = figure.dataset;
  figure.hidden = !scan?.subjects.includes(subject === "agreement" ? "enrolled" : subject);
  figure.dataset.state = state;
  drawBitmap(findElement("canvas", figure), null);
  loadedPathByFigure.delete(figure);
}

const updateFigures = coalesceCalls(() => Promise.all(figures.map((figure) => updateFigure(figure, displayedScan))));

/** Load the image of `scan` unless it is displayed. After a failure, the next refresh retries. */
async function updateFigure(figure, scan) {
  if (!scan || figure.hidden) return;
  const { subject } = figure.dataset;
  const lightQuery = `azimuth=${azimuthInput.value}&elevation=${elevationInput.value}`;
  const path = `scans/${scan.id}/` + (subject === "agreement" ? "agreement.png" : `${subject}/${viewInput.value}.png?${lightQuery}`);
  if (loadedPathByFigure.get(figure) === path) return;
  const bitmap = await fetchBitmap(path).catch(() => null);
  if (scan.id !== displayedScan?.id) return bitmap?.close();
  if (!bitmap) return clearFigure(figure, scan, "failed");
  const canvas = findElement("canvas", figure);
  drawBitmap(canvas, bitmap);
  if (subject === "hand" && scan.corners) drawRoiOutline(canvas, scan.corners);
  figure.dataset.state = "loaded";
  loadedPathByFigure.set(figure, path);
}

function drawRoiOutline(canvas, corners) {
  const context = Object.assign(canvas.getContext("2d"), { strokeStyle: "#ffc857", lineWidth: canvas.width / 200 });
  for (const [x, y] of corners) context.lineTo(x * canvas.width, y * canvas.height);
  context.closePath();
  context.stroke();
}

viewerForm.oninput = () => {
  azimuthInput.disabled = elevationInput.disabled = viewInput.value !== "relit";
  updateFigures();
};

for (const canvas of findElements("#viewer canvas")) {
  canvas.onpointermove = ({ buttons, offsetX, offsetY }) => {
    if (!buttons || azimuthInput.disabled) return;
    const [x, y] = [(2 * offsetX) / canvas.clientWidth - 1, 1 - (2 * offsetY) / canvas.clientHeight];
    azimuthInput.value = ((Math.atan2(y, x) * 180) / Math.PI + 360) % 360;
    elevationInput.value = 90 * (1 - Math.hypot(x, y));
    updateFigures();
  };
}

findElement("#scans input").onchange = createHandler(async ({ target: fileInput }) => {
  const body = new FormData();
  body.append("file", fileInput.files[0]);
  fileInput.value = "";
  selectedScanId = (await requestJson("POST", "uploads/identify", body)).id;
  await refreshScans();
});
