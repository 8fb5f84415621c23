// The control panel of the simulated rig.

import { requestJson } from "./api.js";
import { createHandler, findElement } from "./dom.js";

const form = findElement("#simulator form");
const { person: personInput, hand: handSelect, stay: stayCheckbox, unplugged: unpluggedCheckbox } = form.elements;

const presentSubject = (subject) =>
  requestJson("POST", "simulator/present", { subject, person: personInput.valueAsNumber, hand: handSelect.value, stay: stayCheckbox.checked });

/** Read the cable state from the server, where it persists across page loads. */
export const loadCableState = createHandler(async () => {
  unpluggedCheckbox.checked = (await requestJson("GET", "simulator/cables")).unplugged === "camera";
});

form.onsubmit = createHandler((event) => presentSubject(event.submitter.value));
stayCheckbox.onchange = createHandler(() => stayCheckbox.checked || presentSubject("nobody"));
unpluggedCheckbox.onchange = createHandler(() =>
  requestJson("PUT", "simulator/cables", { unplugged: unpluggedCheckbox.checked ? "camera" : null }),
);
