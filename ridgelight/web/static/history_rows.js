// Presentation of one audit event as a table row.

import {
  createBadge, createElement, createHint, createNameElement, createOutcomeBadge, createTableRow, formatDateTime, formatInstance,
} from "./dom.js";

export const BADGE_BY_EVENT_KIND = {
  identify: ["Identification"],
  verify: ["Verification"],
  suspected_fake: ["Suspected fake", "error"],
  late: ["Late match withheld", "warning"],
  granted: ["Access granted", "success"],
  denied: ["Access denied", "error"],
  undelivered: ["Not sent to the door", "error"],
  pause: ["Paused", "warning"],
  turned_away: ["Turned away", "warning"],
  claim_refused: ["Claim refused", "error"],
  claim_expired: ["Claim expired", "warning"],
  enroll: ["Enrolled"],
  enroll_refused: ["Enrolment refused", "warning"],
  rename: ["Renamed"],
  credential: ["Credential changed"],
  remove: ["Part removed"],
  delete: ["Deleted"],
  export: ["Exported"],
  thresholds: ["Thresholds changed"],
  backup: ["Backed up"],
  restore: ["Restored"],
  rotate_key: ["Key rotated"],
  retention: ["Retention changed"],
  pruned: ["Log pruned"],
  token_issued: ["Token issued"],
  token_revoked: ["Token revoked"],
};
const COMPARISON_KINDS = ["identify", "verify"];
const FORMATTER_BY_DETAIL_KEY = {
  live: (isLive) => (isLive ? "live" : "saved scan"),
  trait: (_, detail) => formatInstance(detail).toLowerCase(),
  score: (score) => score != null && `score ${score.toFixed(3)}`,
  reason: (reason) => reason?.replaceAll("_", " "),
  gate: (gate) => gate && `check: ${gate}`,
  samples: (count) => `${count} ${count === 1 ? "sample" : "samples"}`,
  duration_s: (durationS) => `${durationS} s`,
  assigned: (isAssigned) => (isAssigned ? "assigned" : "cleared"),
  client: (client, { role }) => `${client} (${role})`,
  days: (days) => (days == null ? "unlimited" : `${days} days`),
  events: (count) => `${count} events`,
};

function createEventBadge({ kind, detail }) {
  // Version 0.1.0 logged a withheld match as an identification with this gate.
  if (detail.gate === "late") return createBadge(...BADGE_BY_EVENT_KIND.late);
  if (COMPARISON_KINDS.includes(kind)) return createOutcomeBadge(detail.decision);
  return createBadge(...(BADGE_BY_EVENT_KIND[kind] ?? [kind]));
}

function createPersonLabel({ person, name, claimed, detail }) {
  if (!person) return "";
  const nameElement = name ? createNameElement(name) : createHint("(deleted)");
  if (!claimed) return nameElement;
  if (detail.decision === "match") return createElement("span", {}, nameElement, createHint(" (claimed and verified)"));
  return createElement("span", {}, createHint("Claimed to be "), nameElement);
}

function formatDetail(detail) {
  const formatters = Object.entries(FORMATTER_BY_DETAIL_KEY).filter(([key]) => key in detail);
  return formatters.map(([key, formatValue]) => formatValue(detail[key], detail)).filter(Boolean).join(", ");
}

export const createEventRow = (event) =>
  createTableRow({
    Time: formatDateTime(event.time),
    Event: createEventBadge(event),
    Person: createPersonLabel(event),
    Station: event.station ?? "",
    Actor: event.actor ?? "",
    Detail: formatDetail(event.detail),
  });
