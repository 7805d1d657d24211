// The page's state as a request to the public API.
import { token } from "./page.js";

const isEmpty = (value) => value === undefined || value === "" || (typeof value === "object" && !Object.keys(value).length);
const given = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => !isEmpty(value)));
const number = (text, unset) => (text === "" || Number(text) === unset ? undefined : Number(text));

function context(text) {
  return Object.fromEntries(text.split(",").filter((pair) => pair.trim()).map((pair) => {
    const [, name, value] = pair.match(/^(.+?)=(.*)$/) ?? [];
    if (!name) throw new Error("Write the context as name=value, with commas between pairs.");
    return [name.trim(), value.trim()];
  }));
}

function rules(state) {
  const { rule_set, where, boost, per, pin, deny } = state;
  return given({
    rule_set, where, boost, per, pin, deny,
    categories: state.categories && [state.categories],
    repeats: state.repeats === "true" || undefined,
    per_interest: number(state.per_interest),
    long_tail: number(state.long_tail, 0),
    fade: number(state.fade, 1),
    explore: number(state.explore, 0),
    seed: number(state.seed, 0),
  });
}

// It has only a `missing` text while the list lacks something to go by.
export function requestOf(state) {
  const { list, user_id, added, query, timestamp } = state;
  const listing = given({ k: number(state.k), offset: state.offset || undefined, rules: rules(state) });
  if (list === "search") return query.trim() ? { path: "search", body: { query, ...listing } } : { missing: "Type a query." };
  if (["similar", "together"].includes(list) && !added.length) return { missing: "Add an item first." };
  if (list === "similar") return { path: list, body: { item_id: added.at(-1), ...listing } };
  if (list === "together") return { path: list, body: { ...given({ item_ids: added, user_id }), ...listing } };
  const window = list === "trending" ? number(state.window) : undefined;
  const visitor = given({ user_id, history: added, timestamp, context: context(state.context), list, window });
  return { path: "recommend", body: { ...(!user_id && { history: [] }), ...visitor, ...listing } };
}

export function asCurl({ path, body }) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const header = token() ? ' -H "Authorization: Bearer $RECSYS_TOKEN"' : "";
  return `curl ${quoted(new URL(path, location.href).href)}${header} --json ${quoted(JSON.stringify(body))}`;
}
