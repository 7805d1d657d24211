// Titles and ids are users' text: they reach the page only as text nodes, never as markup.
const $ = (id) => document.getElementById(id);
const nameOf = (item) => item.title || item.item_id;
const added = new Map();
const latest = {};

function node(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Shows the reply, unless a later request for the same panel has been made.
async function ask(panel, path, body, show) {
  const turn = (latest[panel] = {});
  try {
    const headers = { "Content-Type": "application/json" };
    if ($("token").value) headers.Authorization = `Bearer ${$("token").value}`;
    const response = await fetch(`explore/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
    const reply = await response.json();
    if (turn !== latest[panel]) return;
    $("sign-in").hidden = response.status !== 401;
    if (!response.ok) throw new Error(response.status === 401 ? "This server needs its token." : reply.detail);
    $("error").hidden = true;
    show(reply);
  } catch (error) {
    Object.assign($("error"), { textContent: error.message, hidden: false });
  }
}

const title = (item) => node("button", { className: "title", onclick: () => showItem(item.item_id) }, nameOf(item));
const figure = (text) => node("span", { className: "figure" }, text);
const quiet = (text) => node("div", { className: "quiet" }, text);
const chip = (text, onclick) => node("button", { className: "chip", onclick }, text);
const fill = (id, entries, parts) => $(id).replaceChildren(...entries.map((entry) => node("li", {}, ...parts(entry))));

function changeHistory(change) {
  change();
  const remove = (id) => () => changeHistory(() => added.delete(id));
  $("added").replaceChildren(...[...added].map(([id, name]) => chip(`${name} ×`, remove(id))));
  $("find").value = "";
  $("found").replaceChildren();
  showVisit();
}

const add = (item) => changeHistory(() => added.set(item.item_id, nameOf(item)));

function showVisit() {
  const rules = {
    repeats: $("repeats").checked,
    per_interest: $("per-interest").valueAsNumber || null,
    long_tail: $("long-tail").valueAsNumber,
    categories: $("category").value ? [$("category").value] : null,
  };
  const body = { user_id: $("user").value || null, history: [...added.keys()], k: $("k").valueAsNumber || 10, rules };
  ask("visit", "visit", body, ({ profile, answer }) => {
    $("version").textContent = `model version ${answer.model_version}`;
    $("simulated").hidden = !answer.simulated;
    $("note").textContent = !answer.items.length ? "No item meets these rules."
      : answer.fallback ? "There is no history to go by, so these are recent popular items, spread over interests." : "";
    $("history-length").textContent = `${profile.history_length} items, newest first`;
    fill("history", profile.history, (item) => [title(item)]);
    fill("interests", profile.interests, ({ name, weight }) => [
      figure(`${Math.round(100 * weight)}%`), name, node("progress", { value: weight }),
    ]);
    fill("list", answer.items, (item) => [
      figure(item.score.toFixed(2)), title(item), node("div", { className: "reason" }, item.reason), quiet(item.interest),
    ]);
  });
}

function showItem(id) {
  ask("item", "item", { item_id: id }, ({ profile, similar }) => {
    const facts = [id, profile.categories.join(", "), `interest: ${profile.interest}`, `${profile.engagements} users`];
    if (!profile.eligible) facts.push("delisted or not yet published");
    $("item-title").textContent = nameOf(profile);
    $("item-facts").textContent = facts.filter(Boolean).join(" · ");
    $("item").hidden = false;
    $("add").onclick = () => add(profile);
    fill("codes", [...Map.groupBy(profile.codes, (code) => code.book)], ([book, codes]) => [
      `Book ${book + 1} `,
      ...codes.flatMap(({ code, closeness }) => [" ", node("span", { className: "chip" }, `#${code} · ${closeness.toFixed(2)}`)]),
    ]);
    fill("similar", similar.items, (item) => [figure(item.score.toFixed(2)), title(item), quiet(item.interest)]);
  });
}

const offerUsers = ({ users }) => $("users").replaceChildren(...users.map((value) => node("option", { value })));

function start() {
  ask("users", "find", {}, (found) => {
    offerUsers(found);
    $("category").replaceChildren(new Option("any", ""), ...found.categories.map((name) => new Option(name, name)));
    $("user").value = found.users[0] ?? "";
    showVisit();
  });
}

$("user").oninput = () => {
  ask("users", "find", { text: $("user").value }, offerUsers);
  showVisit();
};
$("find").oninput = () => ask("items", "find", { text: $("find").value }, ({ items }) => {
  const offered = $("find").value ? items : [];
  $("found").replaceChildren(...offered.map((item) => chip(`+ ${nameOf(item)}`, () => add(item))));
});
$("rules").oninput = showVisit;
$("rules").onsubmit = (event) => event.preventDefault();
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  start();
};
start();
