// Entry point of the operator console: page routing and periodic refresh.

import { pollJson } from "./api.js";
import {
  clearNotification, coalesceCalls, createBadge, findElement, findElements, renderChildren, showError, suppressDoubleClick,
} from "./dom.js";
import { refreshEnrollment } from "./enrollment.js";
import { refreshHealth } from "./health.js";
import { refreshHistory } from "./history.js";
import { mountLiveView } from "./live_view.js";
import { refreshPeople } from "./people.js";
import { refreshScans } from "./scans.js";
import { requireSession, signOut } from "./session.js";
import { loadCableState } from "./simulator.js";

const REFRESH_INTERVAL_MS = 3000;
const REFRESH_FUNCTION_BY_PAGE = {
  station: refreshScans,
  enrollment: refreshEnrollment,
  people: refreshPeople,
  scans: refreshScans,
  history: refreshHistory,
  health: refreshHealth,
};
const BADGE_BY_PHASE = { starting: ["Starting", "warning"], fault: ["Out of service", "error"] };

addEventListener("click", suppressDoubleClick, { capture: true });
const session = await requireSession("operator");
let currentPage;
let hasRefreshFailed = false;

/** Each page has its own queue, so that a slow request cannot delay another page. */
function createRefreshQueue(page) {
  return coalesceCalls(async () => {
    try {
      await REFRESH_FUNCTION_BY_PAGE[page](session);
      if (hasRefreshFailed) clearNotification();
      hasRefreshFailed = false;
    } catch (error) {
      if (page !== currentPage) return;
      hasRefreshFailed = true;
      showError(error);
    }
  });
}

const refreshQueueByPage = new Map();
const refreshPage = () => refreshQueueByPage.get(currentPage)();
for (const page of Object.keys(REFRESH_FUNCTION_BY_PAGE)) refreshQueueByPage.set(page, createRefreshQueue(page));

/** A restart resets the simulator, and may change the trait, the mode or the scripts. */
const reloadAfterRestart = coalesceCalls(async () => {
  const { started } = await pollJson("session").catch(() => session);
  if (started !== session.started) location.reload();
});

function getServiceBadge({ isDisconnected, phase, enrolling, paused }) {
  if (isDisconnected) return ["No contact", "error"];
  if (phase in BADGE_BY_PHASE) return BADGE_BY_PHASE[phase];
  if (enrolling) return ["Enrolling", "warning"];
  return paused ? ["Paused", "warning"] : ["In service", "success"];
}

function showPage() {
  currentPage = Object.keys(REFRESH_FUNCTION_BY_PAGE).find((page) => location.hash === `#${page}`) ?? "station";
  for (const section of findElements("[data-pages]")) section.hidden = !section.dataset.pages.split(" ").includes(currentPage);
  for (const link of findElements("nav a")) link.ariaCurrent = link.hash === `#${currentPage}` ? "page" : null;
  const title = findElement("nav [aria-current]").textContent;
  findElement("h1").textContent = title;
  document.title = `${title} · Ridgelight`;
  findElement("main").dataset.page = currentPage;
  clearNotification();
  refreshPage();
}

findElement("#station-name").textContent = session.station;
Object.assign(findElement("#sign-out"), { hidden: false, title: `Signed in as ${session.client}`, onclick: signOut });
if (session.simulated) await loadCableState();
else findElement("#simulator").remove();
showPage();
findElement("main").hidden = false;
addEventListener("hashchange", () => {
  showPage();
  findElement("h1").focus();
});
// The status does not report changes made by uploads, commands or other stations.
setInterval(() => {
  if (document.hidden) return;
  reloadAfterRestart();
  refreshPage();
}, REFRESH_INTERVAL_MS);

let previousStateJson;
mountLiveView(findElement("#live-view"), (status) => {
  const badge = getServiceBadge(status);
  renderChildren(findElement("#service-status"), badge, () => [createBadge(...badge)]);
  const stateJson = JSON.stringify([status.scans, status.enrolling, badge]);
  if (stateJson !== previousStateJson) refreshPage();
  previousStateJson = stateJson;
});
