// The page's whole state lies in the address after "#", so that Back, reloading and links work, and no server logs it.
import { $ } from "./page.js";

const fields = [...document.querySelectorAll("[data-field]")];
const EMPTY = { added: [], where: {}, boost: [], per: {}, pin: {}, deny: [], offset: 0, item: "" };

const valueOf = (field) => (field.type === "checkbox" ? String(field.checked) : field.value);
const defaults = Object.fromEntries(fields.map((field) => [field.id, valueOf(field)]));

function parsed(text, empty) {
  try {
    const value = JSON.parse(text);
    return value?.constructor === empty.constructor ? value : structuredClone(empty);
  } catch {
    return structuredClone(empty); // an address that was cut short
  }
}

export function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  const state = {};
  for (const [name, value] of Object.entries(defaults)) state[name] = given.get(name) ?? value;
  for (const [name, empty] of Object.entries(EMPTY)) state[name] = parsed(given.get(name), empty);
  return state;
}

export function addressOf(state) {
  const given = new URLSearchParams();
  for (const [name, value] of Object.entries(defaults)) if (state[name] !== value) given.set(name, state[name]);
  for (const [name, empty] of Object.entries(EMPTY)) {
    if (JSON.stringify(state[name]) !== JSON.stringify(empty)) given.set(name, JSON.stringify(state[name]));
  }
  return `#${given.size ? given : "anonymous"}`;
}

// `edit` changes a copy of the state. A new list starts at its first page.
export function change(edit, { keepPage = false } = {}) {
  const state = readState();
  if (!keepPage) state.offset = 0;
  edit(state);
  location.hash = addressOf(state);
}

const shown = { ...defaults };

// Only the fields whose state has changed, so as not to undo what is being typed in another.
export function showState(state) {
  for (const field of fields) {
    const value = state[field.id];
    if (field.type === "checkbox") field.checked = value === "true";
    else if (value !== shown[field.id] || field.options) {
      if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value));
      field.value = value;
    }
    shown[field.id] = value;
  }
  showSliders();
}

function showSliders() {
  for (const output of document.querySelectorAll("output")) {
    output.value = `${Math.round(100 * $(output.htmlFor.value).value)}%`;
  }
}

for (const field of fields) {
  field.addEventListener("input", showSliders);
  field.addEventListener("change", () => change((state) => (state[field.id] = valueOf(field))));
}
