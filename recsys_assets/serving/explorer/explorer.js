// Shows the state that the address holds. Every control only changes the address.
import { addressOf, change, readState, showState } from "./address.js";
import { $, node, onSignIn, send } from "./page.js";
import { asCurl, requestOf } from "./request.js";
import { offerAttributes, pinItem, showRules } from "./rules.js";

const POLL_MILLISECONDS = 3000;
const titles = new Map();
const latest = {};
let serving, listed;

// The server names a field by its path in the body. Name it as the form does.
function worded(detail) {
  return detail.replace(" The fields are at /docs.", "").replace(/^(?:rules\.)?(\w+)[^ ]*: (Input)?/, (whole, id, subject) => {
    const label = $(id)?.labels?.[0].firstChild.textContent.trim() ?? `The rule "${id}"`;
    return subject ? label : `${label}: `;
  });
}

// Calls `show` or `fail`, unless a later request for the same panel has been made.
async function ask(panel, path, body, show, fail = () => {}) {
  const turn = (latest[panel] = {});
  try {
    const response = await send("POST", path, JSON.stringify(body));
    const reply = await response.json().catch(() => ({ detail: `The server failed with status ${response.status}.` }));
    if (!response.ok) throw new Error(response.status === 401 ? "Give the token above." : worded(reply.detail));
    if (turn === latest[panel]) show(reply);
  } catch (error) {
    if (turn === latest[panel]) fail(error.message);
  }
}

function nameOf(item) {
  titles.set(item.item_id, item.title || item.item_id);
  return titles.get(item.item_id);
}

const titleOf = (id) => titles.get(id) ?? id;
const button = (className, text, edit, options) => node("button", { className, onclick: () => change(edit, options) }, text);
const title = (item) => button("title", nameOf(item), (state) => (state.item = item.item_id), { keepPage: true });
const figure = (text) => node("span", { className: "figure" }, text);
const quiet = (text) => node("div", { className: "quiet" }, text);
const tag = (text, className = "tag") => node("span", { className }, text);
const fill = (id, entries, parts) => $(id).replaceChildren(...entries.map((entry) => node("li", {}, ...parts(entry))));
const warn = (id, message) => Object.assign($(id), { textContent: message, hidden: !message });
const add = (state, id) => (state.added = [...state.added.filter((other) => other !== id), id]);

function showChips(state) {
  const remove = (id) => (changed) => (changed.added = changed.added.filter((other) => other !== id));
  // A chip that is replaced while it is pressed loses the click, so a late reply only renames the ones that stay.
  const old = new Map([...$("added").children].map((chip) => [chip.value, chip]));
  const chips = state.added.map((id) => old.get(id) ?? Object.assign(button("chip", "", remove(id)), { value: id }));
  if (chips.length !== old.size || chips.some((chip, at) => chip !== $("added").children[at])) $("added").replaceChildren(...chips);
  for (const chip of chips) {
    const text = `${titleOf(chip.value)} ×`;
    if (chip.textContent !== text) chip.textContent = text;
  }
  showRules(state, titleOf);
}

function showVisitor(state) {
  function show({ history, history_length, interests }, note) {
    $("visitor-note").textContent = note;
    $("history-length").textContent = history_length ? `${history_length} items, newest first` : "";
    fill("history", history, (item) => [title(item)]);
    fill("interests", interests, ({ name, weight }) => [
      figure(`${Math.round(100 * weight)}%`), name, node("progress", { value: weight }),
    ]);
  }
  ask("visitor", "explore/visitor", { user_id: state.user_id || null, history: state.added }, (profile) => {
    const note = !profile.known ? `There is no user "${state.user_id}", so this is an anonymous visitor.`
      : !profile.history_length ? "This user is known, and has chosen nothing yet." : "";
    show(profile, state.user_id && note);
    profile.added.forEach(nameOf);
    showChips(readState());
  }, (message) => show({ history: [], interests: [] }, message));
}

function result(item, details, elsewhere) {
  const signed = ({ name, score }) => `${name} ${score < 0 ? "−" : "+"}${Math.abs(score).toFixed(2)}`;
  const tags = [
    ...details.categories.map((name) => tag(name)),
    ...Object.entries(details.attributes).map(([name, value]) => tag(`${name}: ${value}`)),
    details.tail ? tag("tail", "tag tail") : tag("head"),
    item.propensity < 1 ? tag(`propensity ${item.propensity.toPrecision(2)}`) : "",
    elsewhere && !elsewhere.includes(item.item_id) ? tag("only here", "tag only") : "",
  ];
  return node("li", {},
    figure(item.score.toFixed(2)), title(item), node("div", { className: "reason" }, item.reason),
    node("div", { className: "tags" }, ...tags, node("span", { className: "actions" },
      button("action", "Pin", (state) => pinItem(state, item.item_id)),
      button("action", "Hide", (state) => state.deny.push(item.item_id), { keepPage: true }))),
    quiet(`Interest: ${item.interest}`),
    details.sources.length ? node("div", { className: "quiet sources" }, `Sources: ${details.sources.join(", ")}`) : "",
    details.features.length ? node("div", { className: "quiet features" }, `Features: ${details.features.map(signed).join(", ")}`) : "");
}

function column({ arm, answer, details }, other, offset) {
  const elsewhere = other?.answer.items.map((item) => item.item_id);
  const summary = `version ${answer.model_version} · ${details.filter((each) => each.tail).length} of ${details.length} from the tail`;
  return node("div", { id: arm },
    node("h3", {}, `${arm[0].toUpperCase()}${arm.slice(1)} `, tag(summary, "quiet")),
    node("ol", { start: offset + 1 }, ...answer.items.map((item, place) => result(item, details[place], elsewhere))));
}

function notes(state, arms) {
  const { items, fallback, unknown_items } = arms[0].answer;
  return [
    !items.length && (state.offset ? "The list has ended." : "No item of this list meets the rules."),
    items.length && fallback && "There is no history to go by, so these are recent popular items.",
    unknown_items.length && `The catalogue lacks ${unknown_items.join(", ")}.`,
    state.compare === "true" && arms.length === 1 && "No version has the alias challenger.",
  ].filter(Boolean).join(" ");
}

function showResults(state) {
  function show(arms, note, error = "") {
    $("results").ariaBusy = false;
    $("arms").replaceChildren(...arms.map((arm, place) => column(arm, arms[1 - place], state.offset)));
    $("note").textContent = note;
    warn("error", error);
    $("previous").disabled = !state.offset;
    $("next").disabled = !arms.length || arms[0].details.length < pageSize(state);
    showChips(readState());
  }
  const fail = (message) => {
    listed = undefined;
    show([], "", message);
  };
  latest.results = $("request").textContent = null;
  try {
    const request = requestOf(state);
    if (request.missing) return show([], request.missing);
    $("request").textContent = asCurl(request);
    $("results").ariaBusy = true;
    const path = `explore/${request.path}?compare=${state.compare === "true"}`;
    ask("results", path, request.body, (arms) => show(arms, notes(state, arms)), fail);
  } catch (error) {
    fail(error.message);
  }
}

function showItem(id) {
  latest.item = latest.audience = null;
  if (!id) return $("item").close();
  $("item-title").textContent = titleOf(id);
  $("item-body").hidden = true;
  $("audience").replaceChildren();
  warn("item-error", "");
  if (!$("item").open) $("item").showModal();
  ask("item", "explore/item", { item_id: id }, ({ profile, similar }) => {
    const facts = [id, profile.categories.join(", "), `interest: ${profile.interest}`, `${profile.engagements} engagements`];
    if (!profile.eligible) facts.push("delisted or not yet published");
    $("item-title").textContent = nameOf(profile);
    $("item-facts").textContent = facts.filter(Boolean).join(" · ");
    $("item-attributes").replaceChildren(...Object.entries(profile.attributes).map(([name, value]) => tag(`${name}: ${value}`)));
    $("item-body").hidden = false;
    fill("codes", [...Map.groupBy(profile.codes, (code) => code.book)], ([book, codes]) => [
      `Book ${book + 1} `, ...codes.flatMap(({ code, closeness }) => [" ", tag(`#${code} · ${closeness.toFixed(2)}`)]),
    ]);
    fill("similar", similar.items, (item) => [figure(item.score.toFixed(2)), title(item), quiet(item.interest)]);
  }, (message) => warn("item-error", message));
}

function render() {
  const state = readState();
  showState(state);
  for (const label of document.querySelectorAll("[data-for]")) label.hidden = label.dataset.for !== state.list;
  showItem(state.item);
  const address = addressOf({ ...state, item: "" });
  if (address === listed) return; // only the item's panel has changed
  listed = address;
  showVisitor(state);
  showResults(state);
}

const offer = (id, names) => $(id).replaceChildren($(id).options[0], ...names.map((name) => new Option(name, name)));
const offerUsers = ({ users }) => $("users").replaceChildren(...users.map((value) => node("option", { value })));
const pageSize = (state) => Number(state.k) || 10;

function reload() {
  listed = undefined;
  ask("choices", "explore/choices", {}, ({ categories, attributes, rule_sets }) => {
    offer("categories", categories);
    offer("rule_set", rule_sets);
    offerAttributes(attributes);
    showState(readState());
  });
  ask("first", "explore/find", {}, (found) => {
    offerUsers(found);
    if (!location.hash) history.replaceState(null, "", addressOf({ ...readState(), user_id: found.users[0] ?? "" }));
    render();
  }, render);
}

// A new model or snapshot changes every list, so the page follows it.
async function watch() {
  const health = await fetch("health").then((response) => response.json()).catch(() => null);
  if (health?.snapshot) {
    const now = JSON.stringify([health.model_version, health.challenger_version, health.snapshot]);
    $("version").textContent = `model version ${health.model_version}`;
    $("simulated").hidden = !health.simulated;
    if (serving && serving !== now) reload();
    serving = now;
  }
  setTimeout(watch, POLL_MILLISECONDS);
}

// The first click of a double click may put another button under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button:not([data-repeatable])")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);

const closing = (edit, options) => () => change((state) => {
  edit(state, state.item);
  state.item = "";
}, options);
$("add").onclick = closing(add);
$("pin").onclick = closing(pinItem);
$("close").onclick = $("item").oncancel = closing(() => {}, { keepPage: true });
$("find-audience").onclick = () => ask("audience", "audience", { item_id: readState().item }, ({ users }) => {
  const visit = (user_id) => (state) => Object.assign(state, { user_id, item: "" });
  fill("audience", users, ({ user_id, score }) => [figure(score.toFixed(2)), button("title", user_id, visit(user_id))]);
}, (message) => warn("item-error", message));

$("user_id").oninput = () => ask("users", "explore/find", { text: $("user_id").value }, offerUsers);
$("find").oninput = () => {
  const text = $("find").value.trim();
  const suggestion = (item) => button("chip", `+ ${nameOf(item)}`, (state) => {
    add(state, item.item_id);
    $("find").value = "";
    $("find").oninput();
  });
  latest.items = null;
  if (!text) return $("found").replaceChildren();
  ask("items", "explore/find", { text }, ({ items }) => {
    $("found").replaceChildren(...(items.length ? items.map(suggestion) : [quiet(`No title or id has "${text}".`)]));
  }, (message) => $("found").replaceChildren(quiet(message)));
};

const turn = (pages) => () => change((state) => (state.offset = Math.max(state.offset + pages * pageSize(state), 0)), { keepPage: true });
$("previous").onclick = turn(-1);
$("next").onclick = turn(1);
$("copy").onclick = () => {
  getSelection().selectAllChildren($("request")); // over plain HTTP there is no clipboard, and this has to do
  navigator.clipboard?.writeText($("request").textContent).catch(() => {});
};

$("profile").open = $("rules").open = matchMedia("(width >= 900px)").matches;
addEventListener("hashchange", render);
onSignIn(reload);
reload();
watch();
