// The health page: one tile for each component, and the counters.

import { downloadFile, pollJson } from "./api.js";
import { capitalizeText, createBadge, createElement, createHandler, findElement, formatDateTime, renderChildren } from "./dom.js";

const WORKING_BADGE = ["Working", "success"];
const WARNING_BADGE = ["Needs attention", "warning"];
const COMPONENT_TITLES = { rig: "Camera and ring", gallery: "Gallery", station: "Live loop" };
const FAILED_BADGE = ["Failed", "error"];

const createTile = (title, badge, description) =>
  createElement("div", {}, createElement("h3", {}, title), createBadge(...badge), createElement("p", { className: "hint" }, description));

function createComponentTile({ health, fault }, component, description, warning) {
  const title = COMPONENT_TITLES[component];
  if (health.failed === component) return createTile(title, FAILED_BADGE, fault?.cause ?? "Not responding.");
  if (warning) return createTile(title, WARNING_BADGE, warning);
  // The live loop stops at the first failed component, so the state of the others is then unknown.
  return createTile(title, health.healthy ? WORKING_BADGE : ["Waiting"], description);
}

function createRecordingTile({ recording, recording_error, recording_warning }) {
  const title = "Recordings";
  if (recording_error) return createTile(title, FAILED_BADGE, recording_error);
  if (recording_warning) return createTile(title, WARNING_BADGE, recording_warning);
  return recording ? createTile(title, WORKING_BADGE, recording) : createTile(title, ["Off"], "No frames are recorded.");
}

function formatQuarantineWarning(sampleNumbers) {
  if (!sampleNumbers.length) return null;
  return `Corrupt samples are excluded from matching: ${sampleNumbers.join(", ")}. Restore a backup, or delete and enrol their owners again.`;
}

function formatRigWarning({ health, failed_lights }) {
  const needsCleaning = health.warnings.includes("window_needs_cleaning");
  const windowWarning = needsCleaning && "Scans of different hands share a fixed pattern: the window needs cleaning.";
  return [...failed_lights.map((description) => `${capitalizeText(description)}.`), windowWarning].filter(Boolean).join(" ");
}

const formatLoopWarning = ({ health }) => !health.deciding && health.healthy && "Makes no decisions during an enrolment or a pause.";

function createDoorTile({ door_online }) {
  const title = "Door controller";
  if (door_online === null) return null;
  if (door_online) return createTile(title, WORKING_BADGE, "Connected by OSDP.");
  return createTile(title, FAILED_BADGE, "The controller is not polling, so a match cannot open the door.");
}

function renderUnknownHealth() {
  renderChildren(findElement("#health .tiles"), null, () =>
    Object.values(COMPONENT_TITLES).map((title) => createTile(title, ["Unknown", "error"], "No contact with the station.")),
  );
  renderChildren(findElement("#health dl"), null, () => []);
}

export async function refreshHealth(session) {
  const details = await pollJson("health/details").catch((error) => {
    renderUnknownHealth();
    throw error;
  });
  const loopDescription = `${session.mode === "verify" ? "Verifies" : "Identifies"} ${session.trait}s with the ${details.method} matcher`;
  const { last_fault, counts } = details;
  const rigProperties = [session.simulated && "Simulated", `${details.lights} lights`, details.frame?.join(" × ")];
  renderChildren(findElement("#health .tiles"), details, () => [
    createComponentTile(details, "rig", rigProperties.filter(Boolean).join(", "), formatRigWarning(details)),
    createComponentTile(details, "gallery", details.gallery, formatQuarantineWarning(details.quarantined_samples)),
    createComponentTile(details, "station", loopDescription, formatLoopWarning(details)),
    createDoorTile(details),
    createRecordingTile(details),
  ]);
  const valueByLabel = {
    "Running since": formatDateTime(details.started),
    Scans: `${counts.scans}`,
    "Repeated captures": `${counts.spoiled}`,
    Decisions: `${counts.match} match, ${counts.no_match} no match, ${counts.retake} retake`,
    Outages: `${counts.faults}`,
    "Last fault": last_fault ? `Began ${formatDateTime(last_fault.time)}: ${last_fault.cause}` : "None",
    Version: session.version,
  };
  renderChildren(findElement("#health dl"), valueByLabel, () =>
    Object.entries(valueByLabel).flatMap(([label, value]) => [createElement("dt", {}, label), createElement("dd", {}, value)]),
  );
}

findElement("#download-openapi").onclick = createHandler(() => downloadFile("openapi.json"));
