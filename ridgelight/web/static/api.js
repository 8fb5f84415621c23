// The API client. The token is kept in session storage until the tab closes.
//
// Pages poll instead of holding an event stream: a browser opens at most six connections to one
// server, for all tabs together, so six streams would block every other request.

import { createElement } from "./dom.js";

const TOKEN_STORAGE_KEY = `token ${location.pathname}`;
const READ_TIMEOUT_MS = 30_000;
const LIVENESS_TIMEOUT_MS = 5000;
const OBJECT_URL_LIFETIME_MS = 60_000;

export const getToken = () => sessionStorage.getItem(TOKEN_STORAGE_KEY);
export const setToken = (token) => sessionStorage.setItem(TOKEN_STORAGE_KEY, token);
export const clearToken = () => sessionStorage.removeItem(TOKEN_STORAGE_KEY);

/** Dispatches "unauthorized" for each response with status 401. */
export const apiEvents = new EventTarget();

/** Resolve to the response body as a Blob. An HTTP error has the property `status`. */
async function sendRequest(method, path, { body, timeoutMs } = {}) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(getToken() ?? "")}` };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const signal = timeoutMs && AbortSignal.timeout(timeoutMs);
  let response, content;
  try {
    response = await fetch(`/api/${path}`, { method, headers, body, signal, cache: "no-store" });
    content = await response.blob();
  } catch {
    throw new Error(signal?.aborted ? "the station is not responding" : "the station is unreachable");
  }
  if (response.ok) return content;
  if (response.status === 401) apiEvents.dispatchEvent(new Event("unauthorized"));
  const { detail } = await parseJson(content).catch(() => null) ?? { detail: response.statusText };
  throw Object.assign(new Error(detail), { status: response.status });
}

const parseJson = async (blob) => (blob.size ? JSON.parse(await blob.text()) : null);

/** Only a GET has a timeout, because an aborted change may still take effect. */
export async function requestJson(method, path, body) {
  return parseJson(await sendRequest(method, path, { body, timeoutMs: method === "GET" ? READ_TIMEOUT_MS : undefined }));
}

/** GET a resource that the server answers from memory, so that a delay means that it is frozen. */
export const pollJson = async (path) => parseJson(await sendRequest("GET", path, { timeoutMs: LIVENESS_TIMEOUT_MS }));

/** Resolve to the ImageBitmap at `path`, or to null for an empty response. */
export async function fetchBitmap(path) {
  const blob = await sendRequest("GET", path, { timeoutMs: LIVENESS_TIMEOUT_MS });
  return blob.size ? createImageBitmap(blob) : null;
}

export async function downloadFile(path, fileName = path) {
  const href = URL.createObjectURL(await sendRequest("GET", path));
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
}

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));
