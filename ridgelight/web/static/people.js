// The people page: search, pagination, and the actions on one person.

import { downloadFile, requestJson } from "./api.js";
import {
  createBadge, createElement, createHandler, createNameElement, createTableRow, findElement, findElements,
  focusTable, formatDateTime, formatInstance, renderChildren, setText, showDialog, showNotification,
} from "./dom.js";
import { openEnrollmentForm } from "./enrollment.js";

const PAGE_SIZE = 50;
const searchInput = findElement("#people input");
const [previousButton, nextButton] = findElements("#people .pager button");
let offset = 0;

const buildQuery = () => new URLSearchParams({ search: searchInput.value, offset, limit: PAGE_SIZE }).toString();

export async function refreshPeople() {
  const query = buildQuery();
  const { total, people } = await requestJson("GET", `people?${query}`);
  const isStale = query !== buildQuery();
  if (isStale) return;
  if (offset && !people.length) return setOffset(0);
  renderChildren(findElement("#people tbody"), people, () => people.map(createPersonRow));
  const emptyMessage = searchInput.value ? "No name matches." : "Nobody is enrolled yet.";
  setText(findElement("#people .pager span"), total ? `${offset + 1} to ${offset + people.length} of ${total}` : emptyMessage);
  previousButton.disabled = offset === 0;
  nextButton.disabled = offset + PAGE_SIZE >= total;
}

function setOffset(newOffset) {
  offset = newOffset;
  return refreshPeople();
}

async function changePage(pageStep) {
  await setOffset(offset + pageStep * PAGE_SIZE);
  focusTable(findElement("#people table"));
}

function createPersonRow(person) {
  const createButton = (label, action, text = label) => {
    const id = `${label}-${person.id}`.replaceAll(" ", "-");
    const ariaDescription = text === label ? null : text;
    return createElement("button", { id, ariaLabel: `${label} ${person.name}`, ariaDescription, onclick: createHandler(() => action(person)) }, text);
  };
  const badges = person.parts.map((instance) => {
    const badge = createBadge(`${formatInstance(instance)} (${instance.samples})`);
    badge.append(createButton(`Remove ${formatInstance(instance).toLowerCase()} of`, () => removeInstance(person, instance), "✕"));
    return badge;
  });
  const actionByLabel = { "Add to": openEnrollmentForm, Rename: renamePerson, Export: exportPerson, Delete: deletePerson };
  return createTableRow({
    Name: createNameElement(person.name),
    Parts: createElement("div", { className: "row" }, ...(badges.length ? badges : [createBadge("No samples", "warning")])),
    Credential: createButton("Credential of", editCredential, person.credential ?? "None"),
    Since: formatDateTime(person.enrolled),
    Actions: createElement("div", { className: "row" }, ...Object.entries(actionByLabel).map((entry) => createButton(...entry))),
  });
}

const exportPerson = ({ id }) => downloadFile(`people/${id}/export.zip`, `${id}.zip`);

async function editCredential({ id, name, credential }) {
  const numberInput = createElement("input", { value: credential ?? "", inputMode: "numeric", autocomplete: "off" });
  const path = `people/${id}/credential`;
  await showDialog({
    title: "Credential",
    content: [
      createElement("p", {}, "The number by which the door controller knows ", createNameElement(name), ". Leave it empty for none."),
      createElement("label", { className: "field" }, "Number", numberInput),
    ],
    submitLabel: "Save",
    onSubmit() {
      const number = numberInput.value.trim();
      return number ? requestJson("PUT", path, { credential: number }) : requestJson("DELETE", path);
    },
  });
  await refreshPeople();
}

async function removeInstance({ id, name }, { trait, hand, finger }) {
  const query = new URLSearchParams(Object.entries({ trait, hand, finger }).filter(([, value]) => value));
  await showDialog({
    title: `Remove the ${formatInstance({ trait, hand, finger }).toLowerCase()}?`,
    content: [createElement("p", {}, "Its samples will be removed permanently. ", createNameElement(name), " stays in the gallery.")],
    submitLabel: "Remove permanently",
    isDestructive: true,
    onSubmit: () => requestJson("DELETE", `people/${id}/parts?${query}`),
  });
  await refreshPeople();
}

async function renamePerson({ id, name }) {
  const nameInput = createElement("input", { value: name, maxLength: 200, required: true });
  await showDialog({
    title: "Rename",
    content: [createElement("label", { className: "field" }, "New name", nameInput)],
    submitLabel: "Rename",
    onSubmit: () => requestJson("PATCH", `people/${id}`, { name: nameInput.value }),
  });
  await refreshPeople();
}

async function deletePerson({ id, name }) {
  await showDialog({
    title: "Delete this person?",
    content: [createElement("p", {}, createNameElement(name), " will be deleted permanently, with their samples and recordings.")],
    submitLabel: "Delete permanently",
    isDestructive: true,
    onSubmit: async () => showNotification(`Deleted. ${(await requestJson("DELETE", `people/${id}`)).note}`),
  });
  await refreshPeople();
}

searchInput.oninput = createHandler(() => setOffset(0));
previousButton.onclick = createHandler(() => changePage(-1));
nextButton.onclick = createHandler(() => changePage(1));
