// Calls to the server, and who is making them.
const TOKEN = "olvido-token";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// `person` and `user` are set for a token that is bound to one user.
export const me = { scopes: [], person: null, user: null };
export const can = (scope) => me.scopes.includes(scope);
export const canForAll = (scope) => can(scope) && !me.person;
export const hasToken = () => Boolean(sessionStorage.getItem(TOKEN));

export async function call(path, body) {
  let reply;
  try {
    reply = await fetch(`v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`, "content-type": "application/json" },
      body: body && JSON.stringify(body),
    });
  } catch {
    throw new Refusal(0, "The server could not be reached. Check your connection and that it is running, then try again.");
  }
  const isJson = reply.headers.get("content-type")?.includes("json");
  const value = reply.status === 204 ? null : await (isJson ? reply.json() : reply.text());
  if (reply.ok) return value;
  if (reply.status === 401) throw new Refusal(401, "That token is not valid. Ask whoever runs this server for a new one.");
  throw new Refusal(reply.status, value?.error?.message ?? `The server answered with error ${reply.status}. Try again in a moment.`);
}

// The token lasts as long as the tab, so that a reload keeps you where you were.
export async function signIn(token = sessionStorage.getItem(TOKEN)) {
  if (!/^[!-~]+$/.test(token)) throw new Refusal(401, "That is not a token. A token begins with olv_ and has no spaces.");
  sessionStorage.setItem(TOKEN, token);
  const found = await call("me");
  if (!found.scopes.includes("read")) throw new Refusal(401, "That token may not read, which every page needs. Ask for one that may.");
  const user = found.person && (await call("person", { key: found.person })).user_id;
  Object.assign(me, found, { user });
}

export function signOut() {
  sessionStorage.removeItem(TOKEN);
  Object.assign(me, { scopes: [], person: null, user: null });
}
