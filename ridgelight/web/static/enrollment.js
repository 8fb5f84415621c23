// The enrollment page: the request form and the progress panel.

import { requestJson } from "./api.js";
import { capitalizeText, createBadge, createElement, createHandler, findElement, formatInstance, renderChildren, setText } from "./dom.js";

const FINGERS = ["forefinger", "middle", "ring", "little"];
const form = findElement("#enrollment form");
const progressPanel = findElement("#enrollment-progress");
const cancelButton = findElement("button", progressPanel);
const { person: nameInput, add: addCheckbox } = form.elements;
const instanceByCheckbox = new Map();
/** The name of the enrollment that the form started. The form keeps its values until that is done. */
let submittedName;
let stationInstanceLabel;

function createInstanceCheckboxes(session) {
  stationInstanceLabel = formatInstance(session).toLowerCase();
  for (const hand of ["right", "left"]) {
    const instances = [{ trait: "palm", hand }, ...FINGERS.map((finger) => ({ trait: "knuckle", hand, finger }))];
    const labels = instances.map((instance) => {
      const defaultChecked = hand === "right" && instance.trait === session.trait && [undefined, session.finger].includes(instance.finger);
      const checkbox = createElement("input", { type: "checkbox", defaultChecked, ariaLabel: formatInstance(instance) });
      instanceByCheckbox.set(checkbox, instance);
      return createElement("label", {}, checkbox, formatInstance({ ...instance, hand: null }));
    });
    const legend = createElement("legend", {}, `${capitalizeText(hand)} hand`);
    findElement("#instances").append(createElement("fieldset", {}, legend, ...labels));
  }
}

function createProgressBadge({ state, usable, captured, samples, samples_needed }, instanceIndex) {
  if (state === "done") return usable ? createBadge("Enrolled", "success") : createBadge("Stored");
  if (state !== "running") return createBadge("Not enrolled");
  if (instanceIndex < captured) return createBadge("Captured");
  return createBadge(instanceIndex === captured ? `${samples} of ${samples_needed} samples` : "Waiting");
}

function renderProgress(progress) {
  const isRunning = progress?.state === "running";
  const losesFocus = !isRunning && document.activeElement === cancelButton;
  progressPanel.hidden = !progress;
  form.hidden = isRunning;
  cancelButton.hidden = !isRunning;
  if (losesFocus) nameInput.focus();
  if (!progress) return;
  const { name, state, reason, parts, usable } = progress;
  if (state === "done" && name === submittedName) resetForm();
  const warning = `this station cannot recognise them without a ${stationInstanceLabel}.`;
  const headlineByState = {
    running: usable ? `Enrolling ${name}` : `! Enrolling ${name}, but ${warning}`,
    done: usable ? `✓ ${name} is enrolled.` : `! The samples of ${name} are stored, but ${warning}`,
    refused: `✕ The enrolment of ${name} was refused, and nothing was stored: ${reason}`,
    cancelled: `The enrolment of ${name} was cancelled, and nothing was stored.`,
    expired: `The enrolment of ${name} timed out, and nothing was stored.`,
  };
  setText(findElement("p", progressPanel), headlineByState[state]);
  renderChildren(findElement("ol", progressPanel), progress, () =>
    parts.map((instance, index) => createElement("li", {}, formatInstance(instance), createProgressBadge(progress, index))),
  );
}

function resetForm() {
  form.reset();
  submittedName = undefined;
}

/** Show the form, prepared to add samples to the person called `name`. */
export function openEnrollmentForm({ name }) {
  resetForm();
  nameInput.value = name;
  addCheckbox.checked = true;
  location.hash = "enrollment";
}

export async function refreshEnrollment(session) {
  if (!instanceByCheckbox.size) createInstanceCheckboxes(session);
  renderProgress(await requestJson("GET", "enrolment"));
}

form.onsubmit = createHandler(async () => {
  const parts = [...instanceByCheckbox].filter(([checkbox]) => checkbox.checked).map(([, instance]) => instance);
  if (!parts.length) throw new Error("select at least one palm or knuckle");
  const progress = await requestJson("POST", "enrolment", { name: nameInput.value, add: addCheckbox.checked, parts });
  submittedName = progress.name;
  renderProgress(progress);
  cancelButton.focus();
});

cancelButton.onclick = createHandler(async () => {
  await requestJson("DELETE", "enrolment");
  renderProgress(await requestJson("GET", "enrolment"));
  nameInput.focus();
});
