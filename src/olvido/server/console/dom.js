// What every page is made of. Stored text only ever enters a page through `append`, as a text node.
const problem = document.getElementById("problem");
const status = document.getElementById("status");
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
let ids = 0;
let fading;

// h("a.button", { href }, "Text"). The attributes can be left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value || value === 0) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(rest));
  return node;
}

export const fill = (node, ...children) => node.replaceChildren(...present(children));
export const title = (...words) => h("h1", { tabindex: -1 }, ...words);
export const cut = (text) => (text.length > 300 ? `${[...text].slice(0, 300).join("")}…` : text);
export const said = (text) => h("bdi.said", text);
export const tag = (words, tone = "quiet") => h(`span.tag.${tone}`, words);
export const empty = (...words) => h("p.empty", ...words);
export const card = (heading, ...children) => h("section.card", heading && h("h2", heading), ...children);
export const notes = (...parts) => h("small", present(parts).flatMap((part, n) => [n && " · ", part].filter(Boolean)));
export const facts = (pairs) => h("dl", Object.entries(pairs).map(([name, value]) => value && [h("dt", name), h("dd", value)]));

export function tell(words, working = false) {
  problem.textContent = "";
  status.textContent = words;
  status.className = working ? "working" : "done";
  clearTimeout(fading);
  // It lies over the page.
  if (!working) fading = setTimeout(() => (status.textContent = ""), 15_000);
}

export function complain(error, where = problem) {
  status.textContent = "";
  where.textContent = error.message;
  if (error.status === 401) dispatchEvent(new CustomEvent("refused", { detail: error }));
}

// A second press while the first is at work does nothing. The control keeps the focus, so it is not disabled.
function once(working, action, where) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    const control = event.submitter ?? event.currentTarget;
    busy = true;
    control.setAttribute("aria-busy", "true");
    tell(working, true);
    try {
      await action(event);
      if (status.textContent === working) status.textContent = "";
    } catch (error) {
      complain(error, where);
    } finally {
      busy = false;
      control.removeAttribute("aria-busy");
    }
  };
}

export const button = (words, working, action, tone = "") =>
  h(`button${tone && "."}${tone}`, { type: "button", click: once(working, action) }, words);

const values = (event) => Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim() || null]));

// Nothing that is typed here may reach the browser's own memory of forms, or its spelling service.
const submitting = (selector, handler, children) => h(selector, { autocomplete: "off", spellcheck: "false", submit: handler }, children);
export const form = (selector, working, action, ...children) => submitting(selector, once(working, (event) => action(values(event))), children);

export function field(label, attributes, hint) {
  const { kind = "input", options, text, ...rest } = attributes;
  const id = `field-${++ids}`;
  const choices = Object.entries(options ?? {}).map(([value, words]) => h("option", { selected: value === rest.value }, words));
  Object.keys(options ?? {}).forEach((value, n) => (choices[n].value = value));
  const control = h(options ? "select" : kind, { id, "aria-describedby": hint && `${id}-hint`, ...rest }, choices, text);
  return h("div.field", h("label", { for: id }, label), hint && h("small", { id: `${id}-hint` }, hint), control);
}

export const tick = (attributes, ...words) => h("label.tick", h("input", { type: "checkbox", ...attributes }), h("span", ...words));

export const choice = (legend, name, options, chosen) =>
  h("fieldset", h("legend", legend), Object.entries(options).map(([value, [words, hint]]) =>
    tick({ type: "radio", name, value, checked: value === chosen, required: true }, words, hint && h("small", hint))));

// A question that must be answered first. It stays open, with the reason, if the action fails.
export function ask({ heading, body, confirm, tone = "primary", working, action }) {
  const id = `dialog-${++ids}`;
  const failure = h("p.bad", { role: "alert" });
  const handler = once(working, async (event) => {
    failure.textContent = "";
    await action(values(event));
    dialog.close();
  }, failure);
  const cancel = h("button", { type: "button", click: () => dialog.close() }, "Cancel");
  const dialog = h("dialog", { "aria-labelledby": id, close: () => dialog.remove() },
    submitting("form.stack", handler, [h("h2", { id }, heading), body, failure, h("p.row", cancel, h(`button.${tone}`, confirm))]));
  document.body.append(dialog);
  dialog.showModal();
}

// The first page of a list, with a button for the rest.
export async function paged(load, item, otherwise) {
  let page = await load(null);
  if (!page.items.length) return otherwise;
  const list = h("ul.list", page.items.map(item));
  const more = button("Show more", "Loading…", async () => {
    page = await load(page.next);
    const added = page.items.map(item);
    list.append(...added);
    added[0]?.querySelector("a, button, input")?.focus();
    more.hidden = !page.next;
  });
  more.hidden = !page.next;
  return [list, more];
}

// What was searched for, by address, for the back button. It is kept in RAM alone: a browser saves its history to disk.
export const typed = new Map();

export async function searchable(label, results) {
  const address = location.hash;
  const found = h("div", await results(typed.get(address) ?? null));
  const search = form("form.row.search", "Searching…", async ({ query }) => {
    typed.set(address, query);
    fill(found, await results(query));
  }, field(label, { name: "query", type: "search", maxlength: 512, value: typed.get(address) }), h("button", "Search"));
  return [search, found];
}

export function download(name, content, type = "application/json") {
  const url = URL.createObjectURL(new Blob([typeof content === "string" ? content : JSON.stringify(content, null, 2)], { type }));
  h("a", { href: url, download: name.replace(/[^\w.-]+/g, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(url), 10_000);
}

// Only ids, keys, dates and fixed words go in an address.
export function address(path, query = {}) {
  const kept = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${path}${kept && "?"}${kept}`;
}

// Shows a page, or this one again, and then says what was done.
export function go(to = location.hash, done = "", replace = false) {
  if (to !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", to);
  dispatchEvent(new CustomEvent("moved", { detail: done }));
}
