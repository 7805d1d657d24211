// The form that adds rules on attributes, and the chips that show and remove them.
import { change } from "./address.js";
import { $, node } from "./page.js";

let values = {};

export function offerAttributes(attributes) {
  values = attributes;
  const chosen = $("rule-attribute").value;
  $("rule-attribute").replaceChildren(...Object.keys(values).map((name) => new Option(name, name, false, name === chosen)));
  showBuilder();
}

function showBuilder() {
  const kind = $("rule-kind").value;
  for (const label of document.querySelectorAll("[data-rule]")) {
    label.hidden = label.control.disabled = !label.dataset.rule.includes(kind);
  }
  $("rule-amount-name").textContent = kind === "per" ? "At most" : "Multiply the odds by";
  $("rule-value").type = ["min", "max"].includes($("rule-test").value) ? "number" : "text";
  $("rule-value").step = "any";
  $("values").replaceChildren(...(values[$("rule-attribute").value] ?? []).map((value) => new Option(value, value)));
}

// A second value for the same attribute and test is another choice, as in a shop's filters.
function addRule(state) {
  const [kind, name, test, text] = ["kind", "attribute", "test", "value"].map((part) => $(`rule-${part}`).value);
  const amount = $("rule-amount").valueAsNumber;
  const isNumber = $("rule-value").type === "number";
  if (kind === "per") state.per[name] = amount;
  else if (kind === "boost") state.boost.push({ where: { [name]: { [test]: isNumber ? Number(text) : [text] } }, by: amount });
  else {
    const value = isNumber ? Number(text) : [...new Set([...(state.where[name]?.[test] ?? []), text])];
    state.where[name] = { ...state.where[name], [test]: value };
  }
}

function described(name, condition) {
  const wording = (test) => [...$("rule-test").options].find((option) => option.value === test)?.text;
  const tests = Object.entries(condition).map(([test, value]) => `${wording(test)} ${[value].flat().join(" or ")}`);
  return `${name} ${tests.join(" and ")}`;
}

export function showRules({ where, boost, per, pin, deny }, titleOf) {
  const chip = (text, remove) => node("button", { className: "chip", onclick: () => change(remove) }, `${text} ×`);
  $("active").replaceChildren(
    ...Object.entries(where).map(([name, test]) => chip(described(name, test), (state) => delete state.where[name])),
    ...boost.map((each, place) => chip(
      `odds times ${each.by} if ${Object.entries(each.where).map((pair) => described(...pair)).join(" and ")}`,
      (state) => state.boost.splice(place, 1),
    )),
    ...Object.entries(per).map(([name, cap]) => chip(`at most ${cap} per ${name}`, (state) => delete state.per[name])),
    ...Object.entries(pin).map(([id, position]) => chip(`${titleOf(id)} at ${position}`, (state) => delete state.pin[id])),
    ...deny.map((id, place) => chip(`without ${titleOf(id)}`, (state) => state.deny.splice(place, 1))),
  );
}

// At the first position that has no pin.
export function pinItem(state, id) {
  let position = 1;
  while (Object.values(state.pin).includes(position)) position += 1;
  state.pin[id] ??= position;
}

for (const part of ["kind", "attribute", "test"]) $(`rule-${part}`).onchange = showBuilder;
$("builder").onsubmit = (event) => {
  event.preventDefault();
  change(addRule);
  $("rule-value").value = "";
};
showBuilder();
