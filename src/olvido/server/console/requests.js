// The queue, a new request, and one request from its arrival to its answer.
import { call, can, canForAll, me } from "./api.js";
import { address, ask, button, card, choice, cut, download, empty, facts, field, fill, form, go, h, notes, paged, said, searchable, tag, tell, tick, title, typed } from "./dom.js";
import { KINDS, day, dueTag, outcomeTag, today, utc } from "./words.js";

const STEPS = { opened: "Opened", extended: "Due date changed", exported: "Their data was exported", corrected: "A fact was corrected", restored: "A fact was made current again", held: "A legal hold was set", released: "A legal hold was lifted", closed: "Closed" };
const isActedOn = (request) => request.receipts.length || request.steps.some(({ name }) => !["opened", "extended"].includes(name));

export const requestLine = (request) => h("li.line",
  h("div", h("a", { href: address(`requests/${request.id}`) }, `${KINDS[request.kind][0]} `, h("bdi", request.reference)),
    notes(request.user_id && h("bdi", request.user_id), `received ${day(request.received)}`, request.state === "open" && `due ${day(request.due)}`)),
  h("div.tags", request.state === "open" && (request.pending ? tag("Erasure not finished", "bad") : isActedOn(request) > 0 && tag("Begun", "good")), dueTag(request)));

export async function queuePage({ state }) {
  const closed = state === "closed";
  const tab = (words, here, query) => h("a", { href: address("requests", query), "aria-current": here && "page" }, words);
  const nothing = closed ? "No request has been closed yet." : `No request is waiting.${can("erase") ? " When someone writes to you about their data, choose New request." : ""}`;
  return [
    h("div.heading", title("Requests"), can("erase") && h("a.button.primary", { href: address("requests/new") }, "New request")),
    h("nav.tabs", { "aria-label": "Which requests" }, tab("Open, by due date", !closed), tab("Closed", closed, { state: "closed" })),
    card(null, await searchable("Find by ticket, open or closed", (query) =>
      paged((cursor) => call("requests/list", { state: query ? "all" : closed ? "closed" : "open", query, user_id: me.user, cursor, limit: 50 }), requestLine,
        empty(query ? "No request has that in its ticket. Try a part of it." : nothing)))),
  ];
}

export async function newRequestPage({ person }) {
  const known = me.user ?? (person && (await call("person", { key: person })).user_id);
  const user = field("Their user id", { name: "user_id", required: true, maxlength: 512, value: known, readonly: Boolean(me.user) }, "The id under which the assistant knows them.");
  const input = user.querySelector("input");
  const doubt = h("div", { role: "alert" });
  let warnedOf = null;

  async function isFound(id) {
    const { items } = await call("people", { query: id, limit: 5 });
    if (items[0]?.user_id === id || warnedOf === id) return true;
    warnedOf = id;
    const take = ({ user_id }) => button(h("bdi", user_id), "", () => {
      input.value = user_id;
      fill(doubt);
      input.focus();
    });
    fill(doubt, h("div.notice", h("p", "Nothing is held under that id. Correct it, or choose Open the request again to go on all the same."),
      items.length > 0 && h("p.row", "Did you mean", items.map(take))));
    input.focus();
    return false;
  }

  return h("div.narrow", title("New request"), card(null, form("form.stack", "Opening…", async ({ mentioned, ...request }) => {
    if (request.user_id && !me.user && !(await isFound(request.user_id))) return;
    go(address(`requests/${(await call("requests/open", request)).id}`), "The request is open.", true);
  },
  choice("What do they want?", "kind", KINDS, "erasure"),
  user,
  doubt,
  !me.user && tick({ name: "mentioned", change: ({ target }) => (input.disabled = target.checked) }, "They are not a user: other people mention them"),
  field("What they wrote (optional)", { kind: "textarea", name: "wording", rows: 3, maxlength: 20000 }, "This and their id are erased when you close the request."),
  field("Ticket (optional)", { name: "reference", maxlength: 512 }, "It is kept for good, so put nothing personal in it."),
  h("div.row", field("Received", { name: "received", type: "date", value: today(), max: today(), required: true }), field("Due, if not in a month", { name: "due", type: "date" })),
  h("p.row", h("button.primary", "Open the request"), h("a", { href: address("requests") }, "Cancel")))));
}

// Above every page on which a request is being worked on.
export const banner = (request) => request && h("aside.notice", { "aria-label": "The request" },
  h("p", `You are working on ${request.kind} request `, h("a", { href: address(`requests/${request.id}`) }, h("bdi", request.reference)), ". ", dueTag(request)),
  request.wording && h("blockquote", said(cut(request.wording))));

// The open request that an address names, if it is this person's or nobody's.
export async function workedOn({ request: id }, key) {
  const request = id && (await call("requests/show", { id }));
  return request?.state === "open" && [null, key ?? request.person].includes(request.person) ? request : null;
}

function work(request) {
  const to = (path, words, query, main) => h(main ? "a.button.primary" : "a.button", { href: address(path, { request: request.id, ...query }) }, words);
  const own = request.person && `people/${request.person}`;
  const elsewhere = canForAll("erase") && to("people/mentioned", "Find them in other people's chats", {}, !own);
  const look = own && to(own, "See what is held");
  if (!own) return [h("p", "They have no memory of their own. You can look for what other people have said of them."), h("p.row", elsewhere)];
  const [advice, scope, ...links] = {
    erasure: ["Say what is to go, and check the preview. Nothing is erased until you confirm it.", "erase",
      to(`${own}/erase`, "Erase something", {}, true), to(`${own}/erase`, "Erase everything", { everything: 1 }), elsewhere],
    access: ["Make the export, read it, and send it to them.", "read", to(`${own}/export`, "Export their data", {}, true)],
    correction: ["Find the fact and correct it. If a true fact was wrongly set aside, it is under History.", "write",
      to(`${own}/facts`, "Correct a fact", {}, true), to(`${own}/history`, "Look in History")],
    restriction: ["Say what is no longer to be used. It is kept under a legal hold, and the assistant stops seeing it.", "erase",
      to(`${own}/restrict`, "Take something out of use", {}, true)],
  }[request.kind];
  if (!can(scope) || (request.kind === "restriction" && me.person)) {
    return [h("p", `Your token may not do this. Ask for one with the scope “${scope}”${me.person ? " for all users" : ""}.`), h("p.row", look)];
  }
  return [h("p", advice), h("p.row", links, look)];
}

function timeline(request) {
  const steps = request.steps.map(({ name, time }) => [time, name === "closed" ? 2 : 0, h("div", STEPS[name], notes(utc(time)))]);
  const receipts = request.receipts.map((receipt) => [receipt.time, 1,
    h("div", h("a", { href: address(`receipts/${receipt.id}`) }, "Receipt"), notes(utc(receipt.time), !receipt.requester && "It has this ticket, but was not made while the request was open")),
    outcomeTag(receipt)]);
  const inOrder = [...steps, ...receipts].sort(([a, m], [b, n]) => a.localeCompare(b) || m - n);
  return h("ul.list", inOrder.map(([, , ...parts]) => h("li.line", parts)));
}

function answer(request) {
  const { reference } = request;
  const hasSlip = ["erasure", "restriction"].includes(request.kind) || request.receipts.length > 0;
  const close = () => ask({
    heading: "Close this request?",
    body: [
      !isActedOn(request) && h("p.notice", "Nothing has been done for this request yet."),
      choice("How did it end?", "resolution", { answered: ["We answered it"], refused: ["We refused it"], withdrawn: ["They withdrew it"] }, "answered"),
      h("p", `Closing erases what they wrote and their id from the request.${hasSlip ? " Their slip cannot be downloaded afterwards." : ""}`),
    ],
    confirm: "Close the request",
    working: "Closing…",
    action: async ({ resolution }) => {
      await call("requests/close", { reference, resolution });
      typed.clear();
      go(undefined, "The request is closed.");
    },
  });
  const extend = () => ask({
    heading: "Change the due date",
    body: field("Due", { name: "due", type: "date", value: request.due, min: request.received, required: true }),
    confirm: "Save",
    working: "Saving…",
    action: async ({ due }) => {
      await call("requests/extend", { reference, due });
      go(undefined, "The due date is changed.");
    },
  });
  const slip = async () => {
    download(`slip-${reference}.json`, await call("requests/slip", { reference }));
    tell("Downloaded. Send it to them with the receipt, and keep no copy.");
  };
  return card("Answer and close",
    request.pending && h("p.notice", "An erasure has not finished. Open its receipt to see why."),
    hasSlip && h("p", "Send them the receipt and their slip. With the slip, they alone can check that the receipt is about them."),
    !canForAll("erase") && h("p", "Closing it takes a token with the scope “erase” for all users."),
    can("erase") && h("p.row", hasSlip && button("Download their slip", "Preparing…", slip),
      !me.person && [button("Change the due date", "", extend), button("Close the request…", "", close, isActedOn(request) && !request.pending ? "primary" : "")]));
}

export async function requestPage(_, id) {
  const request = await call("requests/show", { id });
  const open = request.state === "open";
  const person = request.person ? h("a", { href: address(`people/${request.person}`, { request: id }) }, h("bdi", request.user_id)) : "Not a user";
  return [
    h("div.heading", title(`${KINDS[request.kind][0]} request `, h("bdi", request.reference)), dueTag(request)),
    card(null, facts({ Person: open ? person : "Their id and their words were erased when it was closed.", Received: day(request.received), Due: day(request.due), "They wrote": request.wording && said(request.wording) })),
    open && card("What to do", work(request)),
    card("What has been done", timeline(request)),
    open && answer(request),
  ];
}
