// What both pages share. Titles and ids are users' text: they reach a page only as text nodes, never as markup.
export const $ = (id) => document.getElementById(id);

export function node(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// The token lasts as long as the tab, and is never in the address.
export const token = () => sessionStorage.getItem("token");

export function askForToken(message) {
  $("sign-in-message").textContent = message;
  $("sign-in").hidden = false;
}

export function onSignIn(then) {
  $("sign-in").onsubmit = (event) => {
    event.preventDefault();
    // A header can't carry other characters, and no token has any.
    sessionStorage.setItem("token", $("token").value.trim().replace(/[^!-~]/g, "?"));
    $("token").value = "";
    $("sign-in").hidden = true;
    then();
  };
}

export async function send(method, path, body) {
  const sent = token();
  const headers = { "Content-Type": "application/json", ...(sent && { Authorization: `Bearer ${sent}` }) };
  const response = await fetch(path, { method, headers, body }).catch(() => {
    throw new Error("The server doesn't answer. Check that it is running.");
  });
  if (response.status === 401 && sent === token()) {
    askForToken(sent ? "That token is wrong. Give the server's RECSYS_TOKEN." : "This server needs its token.");
  }
  return response;
}
