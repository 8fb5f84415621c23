// The history page: the audit log with filters and cursor pagination, and its CSV export.

import { downloadFile, requestJson } from "./api.js";
import { createElement, createHandler, findElement, findElements, focusTable, renderChildren, setText } from "./dom.js";
import { BADGE_BY_EVENT_KIND, createEventRow } from "./history_rows.js";

const PAGE_SIZE = 50;
const SUGGESTION_COUNT = 10;
const TIME_FILTERS = ["since", "until"];
const filterForm = findElement("#history form");
const { person: personInput, station: stationSelect, kind: kindSelect } = filterForm.elements;
const table = findElement("#history table");
const statusText = findElement("#history .pager span");
const [newerButton, olderButton] = findElements("#history .pager button");
let filters = {};
let events = [];
/** The page holds the events before this ID, or the newest if it is null. */
let cursor = null;
const newerPages = [];

const buildQuery = () => new URLSearchParams({ ...filters, ...(cursor && { before: cursor }) }).toString();
const getPageCursor = () => (events.length ? events[0].id + 1 : null);

export async function refreshHistory() {
  // New events would shift the rows, so they appear only while the top of the log is in view.
  const isAtTop = !newerPages.length && table.getBoundingClientRect().top >= 0;
  cursor = isAtTop ? null : (cursor ?? getPageCursor());
  await Promise.all([loadPage(), loadStationNames()]);
}

async function loadPage() {
  const query = buildQuery();
  // The extra event shows whether a further page exists.
  const fetchedEvents = await requestJson("GET", `history?limit=${PAGE_SIZE + 1}&${query}`);
  if (query !== buildQuery()) return;
  renderEvents(fetchedEvents);
  setText(statusText, events.length ? `Page ${newerPages.length + 1}` : "No event matches.");
}

function renderEvents(fetchedEvents) {
  events = fetchedEvents.slice(0, PAGE_SIZE);
  renderChildren(table.tBodies[0], events, () => events.map(createEventRow));
  newerButton.disabled = !newerPages.length;
  olderButton.disabled = fetchedEvents.length <= PAGE_SIZE;
}

async function loadStationNames() {
  const names = await requestJson("GET", "history/stations");
  renderChildren(stationSelect, names, () => [
    new Option("Any", ""),
    ...names.map((name) => new Option(name, name, false, name === filters.station)),
  ]);
}

function applyFilters() {
  const entries = [...new FormData(filterForm)].filter(([, value]) => value.trim());
  filters = Object.fromEntries(
    entries.map(([name, value]) => [name, TIME_FILTERS.includes(name) ? new Date(value).toISOString() : value.trim()]),
  );
  cursor = null;
  newerPages.length = 0;
  // If the request fails, the rows of other filters must not remain.
  renderEvents([]);
  setText(statusText, "");
  return loadPage();
}

kindSelect.append(...Object.entries(BADGE_BY_EVENT_KIND).map(([kind, [label]]) => new Option(label, kind)));
filterForm.onchange = createHandler(applyFilters);
filterForm.onsubmit = (event) => event.preventDefault();
findElement("#clear-filters").onclick = createHandler(() => {
  filterForm.reset();
  return applyFilters();
});

personInput.oninput = createHandler(async () => {
  const search = personInput.value;
  const { people } = await requestJson("GET", `people?${new URLSearchParams({ search, limit: SUGGESTION_COUNT })}`);
  if (search === personInput.value) personInput.list.replaceChildren(...people.map(({ name }) => createElement("option", { value: name })));
});
personInput.onblur = () => personInput.list.replaceChildren();

olderButton.onclick = createHandler(async () => {
  newerPages.push({ cursor: getPageCursor(), scrollY });
  cursor = events.at(-1).id;
  await loadPage();
  focusTable(table);
});
newerButton.onclick = createHandler(async () => {
  const page = newerPages.pop();
  cursor = page.cursor;
  await loadPage();
  scrollTo({ top: page.scrollY });
  if (newerButton.disabled) olderButton.focus({ preventScroll: true });
});

findElement("#export-history").onclick = createHandler(() => {
  const query = new URLSearchParams({ ...filters, timezone: Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC" });
  return downloadFile(`history.csv?${query}`, "history.csv");
});
