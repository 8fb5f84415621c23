// Sign-in and sign-out. A link carries the token in the URL fragment, which browsers never send.

import { apiEvents, clearToken, getToken, pollJson, setToken, sleep } from "./api.js";
import { createElement, setText, showDialog } from "./dom.js";

const RETRY_INTERVAL_MS = 1000;
const REJECTION_STATUSES = [401, 403];

const getFragmentToken = () => location.hash.match(/^#token=(.*)/)?.[1];

/** Resolve to the session, after prompting for a token unless one of `allowedRoles` is stored. */
export async function requireSession(...allowedRoles) {
  addEventListener("hashchange", () => getFragmentToken() && location.reload());
  if (getFragmentToken()) {
    setToken(getFragmentToken());
    history.replaceState(null, "", location.pathname);
  }
  const session = await (getToken() ? resumeSession(allowedRoles) : promptForToken(allowedRoles));
  // The reload removes all data from the page, and then displays why the token is rejected.
  apiEvents.addEventListener("unauthorized", () => location.reload(), { once: true });
  return session;
}

export function signOut() {
  clearToken();
  location.reload();
}

async function fetchSession(allowedRoles) {
  try {
    const session = await pollJson("session");
    if (allowedRoles.includes(session.role)) return session;
    const message = `this page requires the ${allowedRoles[0]} token, not a ${session.role} token`;
    throw Object.assign(new Error(message), { status: 403 });
  } catch (error) {
    if (REJECTION_STATUSES.includes(error.status)) clearToken();
    throw error;
  }
}

/** Retry the stored token until the server accepts or rejects it. */
async function resumeSession(allowedRoles) {
  const notice = document.body.appendChild(createElement("p", { className: "connecting", role: "status" }));
  for (;;) {
    try {
      const session = await fetchSession(allowedRoles);
      notice.remove();
      return session;
    } catch (error) {
      if (!getToken()) {
        notice.remove();
        return promptForToken(allowedRoles, error);
      }
      setText(notice, `Connecting: ${error.message}.`);
      await sleep(RETRY_INTERVAL_MS);
    }
  }
}

function promptForToken(allowedRoles, initialError) {
  const tokenInput = createElement("input", { type: "password", required: true });
  return showDialog({
    title: "Sign in",
    content: [
      createElement("p", {}, `Open the link that “ridgelight serve” printed, or paste the ${allowedRoles[0]} token.`),
      createElement("label", { className: "field" }, "Token", tokenInput),
    ],
    submitLabel: "Sign in",
    isCancelable: false,
    initialError,
    onSubmit() {
      setToken(tokenInput.value.trim());
      return fetchSession(allowedRoles);
    },
  });
}
