// Asks the server to change something, and says so if it would not.
import { byId, word } from "./text.js";

const NOTICE_MS = 8000;
let timer;

export function notify(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: false });
  clearTimeout(timer);
  timer = setTimeout(() => (byId("notice").hidden = true), NOTICE_MS);
}

/** Resolves to the response, or rejects with a reason that can be shown. */
export async function post(address, body, type = "application/json") {
  const response = await fetch(address, { method: "POST", body, headers: { "Content-Type": type } }).catch(() => {
    throw new Error(word("unreachable"));
  });
  if (response.ok) return response;
  if (response.status === 401) location.assign("/login");
  if (response.status === 403) throw new Error(word("view only"));
  throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
}

/** Resolves to whether it was done. */
export const submit = (address, content = {}) =>
  post(address, JSON.stringify(content)).then(
    () => true,
    (error) => (notify(error.message), false),
  );
