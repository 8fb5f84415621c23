// DOM helpers. Strings are always inserted as text nodes and never parsed as HTML.

export const findElement = (selector, root = document) => root.querySelector(selector);
export const findElements = (selector, root = document) => [...root.querySelectorAll(selector)];

export function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children.filter((child) => child != null));
  return element;
}

/** Isolate a name, so that bidirectional characters in it cannot reorder the surrounding text. */
export const createNameElement = (name) => createElement("bdi", {}, name);

export const createHint = (text) => createElement("span", { className: "hint" }, text);

const SYMBOL_BY_SEVERITY = { success: "✓ ", error: "✕ ", warning: "! " };
export const createBadge = (text, severity = "") =>
  createElement("span", { className: `badge ${severity}` }, (SYMBOL_BY_SEVERITY[severity] ?? "") + text);

const BADGE_BY_OUTCOME = { match: ["Match", "success"], no_match: ["No match", "error"], retake: ["Retake", "warning"] };
export const createOutcomeBadge = (outcome) => createBadge(...BADGE_BY_OUTCOME[outcome]);

/** The column names label the cells on a narrow screen, where the table has no header. */
export function createTableRow(contentByColumn) {
  const row = createElement("tr");
  for (const [column, content] of Object.entries(contentByColumn)) {
    row.appendChild(createElement("td", {}, content || null)).dataset.column = column;
  }
  return row;
}

/** Move the viewport and the keyboard focus to the first row of a new page. */
export function focusTable(table) {
  table.focus({ preventScroll: true });
  table.scrollIntoView();
}

/** Draw `bitmap` on `canvas` and release it. Null clears the canvas. */
export function drawBitmap(canvas, bitmap) {
  Object.assign(canvas, { width: bitmap?.width ?? 1, height: bitmap?.height ?? 1 });
  if (bitmap) canvas.getContext("2d").drawImage(bitmap, 0, 0);
  bitmap?.close();
}

export const capitalizeText = (text) => text[0].toUpperCase() + text.slice(1);

export const formatDateTime = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });

export function formatInstance({ trait, hand, finger }) {
  const fingerLabel = trait === "knuckle" && finger && (finger === "forefinger" ? finger : `${finger} finger`);
  return capitalizeText([hand, fingerLabel, trait].filter(Boolean).join(" "));
}

/** Write only changed text, because screen readers announce every write to a live region. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Return a function that restores a lost focus: by element ID, or else to the section's heading. */
function saveFocus() {
  const { id } = document.activeElement;
  const heading = document.activeElement.closest("section")?.querySelector("h2");
  return () => {
    if (document.activeElement !== document.body || !heading) return;
    (document.getElementById(id) ?? Object.assign(heading, { tabIndex: -1 })).focus({ preventScroll: true });
  };
}

const renderedJsonByElement = new WeakMap();
/** Replace the children of `element` if `state` has changed. A control with an ID keeps the focus. */
export function renderChildren(element, state, createChildren) {
  const json = JSON.stringify(state);
  if (renderedJsonByElement.get(element) === json) return;
  const restoreFocus = saveFocus();
  element.replaceChildren(...createChildren().filter((child) => child != null));
  restoreFocus();
  renderedJsonByElement.set(element, json);
}

export function showNotification(text, severity = "") {
  const notification = findElement("#notification");
  notification.className = severity;
  setText(notification, text);
}

export const clearNotification = () => showNotification("");
export const showError = (error) => showNotification(`Error: ${error.message}`, "error");

/**
 * Wrap `action` as an event handler that passes its error to `onError`. A click or a submission
 * is ignored while the previous one is pending.
 */
export function createHandler(action, onError = showError) {
  let isPending = false;
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    if (isPending) return;
    isPending = ["click", "submit"].includes(event?.type);
    if (onError === showError) clearNotification();
    try {
      await action(event);
    } catch (error) {
      onError(error);
    } finally {
      isPending = false;
    }
  };
}

/** Discard the second click of a double click, which can follow the response to the first. */
export function suppressDoubleClick(event) {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

/** Serialize calls of `task`. All calls made during one run are merged into one further run. */
export function coalesceCalls(task) {
  let isRunning = false;
  let isPending = false;
  return async () => {
    isPending = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isPending) {
        isPending = false;
        await task();
      }
    } finally {
      isRunning = false;
    }
  };
}

/** Show a modal form, and resolve to the result of `onSubmit` once it succeeds or the user cancels. */
export function showDialog({ title, content, submitLabel, isDestructive = false, isCancelable = true, initialError, onSubmit }) {
  const errorMessage = createElement("p", { role: "alert" });
  const showFormError = (error) => (errorMessage.textContent = `Error: ${error.message}`);
  if (initialError) showFormError(initialError);
  const cancelButton = createElement("button", { type: "button", autofocus: isDestructive, onclick: () => dialog.close() }, "Cancel");
  const submitButton = createElement("button", { className: isDestructive ? "danger" : "primary" }, submitLabel);
  const buttonRow = createElement("div", { className: "row" }, isCancelable ? cancelButton : null, submitButton);
  const form = createElement("form", {}, createElement("h2", {}, title), ...content, errorMessage, buttonRow);
  const dialog = createElement("dialog", { ariaLabel: title }, form);
  const restoreFocus = saveFocus();
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    const finishDialog = (result) => {
      dialog.onclose = null;
      dialog.close();
      dialog.remove();
      restoreFocus();
      resolve(result);
    };
    form.onsubmit = createHandler(async () => finishDialog(await onSubmit()), showFormError);
    dialog.onclose = () => (isCancelable ? finishDialog() : dialog.showModal());
  });
}
