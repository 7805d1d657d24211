// The API's reference, made from its OpenAPI document, with a form to try each route.
import { $, askForToken, node, onSignIn, send, token } from "./page.js";

const api = await (await fetch("openapi.json")).json();
const nameOf = (schema) => schema.$ref.split("/").pop();
const resolved = (schema) => (schema.$ref ? api.components.schemas[nameOf(schema)] : schema);

function typeOf(schema) {
  if (schema.$ref) return nameOf(schema);
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" | ");
  if (schema.items) return `list of (${typeOf(schema.items)})`;
  return typeof schema.additionalProperties === "object" ? `map of (${typeOf(schema.additionalProperties)})` : schema.type;
}

function fields({ properties = {}, required = [] }) {
  return node("ul", {}, ...Object.entries(properties).map(([name, field]) => {
    const notes = [typeOf(field), required.includes(name) && "required"];
    if (["number", "string", "boolean"].includes(typeof field.default)) notes.push(`default ${field.default}`);
    const kind = node("span", { className: "quiet" }, ` ${notes.filter(Boolean).join(", ")}`);
    return node("li", {}, node("code", {}, name), kind, node("div", {}, field.description ?? ""));
  }));
}

function example(schema) {
  const { type, items, properties = {}, required = [] } = resolved(schema);
  if (type === "array") return [example(items)];
  if (type !== "object") return "ID";
  const names = "history" in properties ? ["user_id", ...required] : required;
  return Object.fromEntries(names.map((name) => [name, example(properties[name])]));
}

function route(path, method, { description, requestBody, responses }) {
  const schema = requestBody?.content["application/json"].schema;
  const returned = responses[200].content?.["application/json"].schema;
  const body = node("textarea", { value: schema ? JSON.stringify(example(schema)) : "", hidden: !schema, ariaLabel: "Body" });
  const reply = node("pre", { hidden: true });
  async function onclick() {
    reply.hidden = false;
    try {
      const response = await send(method, path.slice(1), schema ? body.value : undefined);
      const isJson = response.headers.get("Content-Type") === "application/json";
      reply.textContent = `${response.status}\n${isJson ? JSON.stringify(await response.json(), null, 2) : await response.text()}`;
    } catch (error) {
      reply.textContent = error.message;
    }
  }
  return node("details", { id: path },
    node("summary", {}, node("code", {}, `${method} ${path}`), " ", node("span", { className: "quiet" }, description ?? "")),
    schema ? fields(resolved(schema)) : "",
    node("p", { className: "quiet" }, `It answers with ${returned ? typeOf(returned) : "text"}.`),
    body, node("button", { onclick }, "Send"), reply);
}

for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    if (!operation.tags?.includes("explorer")) $("routes").append(route(path, method.toUpperCase(), operation));
  }
}
for (const [name, schema] of Object.entries(api.components.schemas)) {
  if (!name.endsWith("Request")) $("objects").append(node("details", {}, node("summary", {}, name), fields(schema)));
}
onSignIn(() => {});
if (api.components.securitySchemes && !token()) askForToken("This server needs its token.");
