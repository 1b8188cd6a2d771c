// What is held on one person: conversations, facts, history, summaries and holds.
import { call, can, canForAll } from "./api.js";
import { ask, button, card, choice, cut, empty, field, go, h, notes, paged, said, searchable, tag, tick } from "./dom.js";
import { count, day, moment, speaker } from "./words.js";

const flags = (item) => [
  item.held && tag(!item.restricted ? "Legal hold" : item.clauses.every((clause) => clause.restricted) ? "Legal hold, out of use" : "Legal hold, partly out of use", "warn"),
  item.redacted && tag("Partly erased"),
  item.superseded_at && tag("No longer current"),
  item.by_meaning && tag("Close in meaning"),
];

const inContext = ({ link }, item) => item.message && h("a", { href: link(`conversations/${item.message}`) }, "See the conversation");
const about = (item, ...more) => notes(h("b", speaker(item)), moment(item.local_at), ...more);

const correct = ({ user_id, request }, clauses) => ask({
  heading: "Correct this",
  body: [
    clauses.length > 1
      ? choice("Which sentence is wrong?", "id", Object.fromEntries(clauses.map(({ id, text }) => [id, [said(text)]])), clauses[0].id)
      : h("blockquote", said(clauses[0].text)),
    field("What is true instead", { kind: "textarea", name: "text", rows: 3, required: true }, "Write a whole sentence, as they would say it."),
  ],
  confirm: "Save the correction",
  working: "Saving…",
  action: async ({ id = clauses[0].id, text }) => {
    await call("supersede", { user_id, about: id, new: text, reference: request?.reference });
    go(undefined, "Corrected. The old wording is under History, where you can erase it.");
  },
});

// A list whose records can be ticked, to be held, corrected or erased.
function pickable(context) {
  const { user_id, request, link } = context;
  const picked = new Map();
  const chosen = () => {
    if (!picked.size) throw new Error("Tick at least one in the list first.");
    return [...picked.keys()];
  };
  const hold = async (ids, on) => {
    await call("hold", { user_id, ids, on, reference: request?.reference });
    go(undefined, on ? `${count(ids.length, "record")} now under legal hold.` : "The hold is lifted.");
  };
  const lift = () => {
    const ids = chosen().filter((id) => picked.get(id).held);
    if (!ids.length) throw new Error("None of those is under a legal hold.");
    const waiting = ids.filter((id) => picked.get(id).restricted).length;
    ask({
      heading: `Lift the hold on ${count(ids.length, "record")}?`,
      body: h("p", waiting ? `What is out of use in ${waiting} of them is then erased for good, with a receipt.` : "They stay in use, and can then be erased like any other."),
      confirm: waiting ? "Lift and erase" : "Lift the hold",
      tone: waiting ? "danger" : "primary",
      working: "Lifting…",
      action: () => hold(ids, false),
    });
  };
  const correctOne = () => {
    const [item, ...others] = chosen().map((id) => picked.get(id));
    const current = item.clauses.filter((clause) => !clause.superseded_at && !clause.restricted);
    if (others.length || item.role !== "user" || !current.length) throw new Error("Tick just one message of theirs that is still current.");
    correct(context, current);
  };
  const acts = can("erase") || can("write");
  const line = (item, ...more) => {
    const body = [about(item), said(more.length ? cut(item.text) : item.text)];
    const change = ({ target }) => (target.checked ? picked.set(item.id, item) : picked.delete(item.id));
    return h(`li.${item.role === "user" ? "theirs" : "other"}${item.id === context.id ? ".sought" : ""}`,
      acts ? tick({ change }, body) : body, h("div.tags.under", flags(item), more));
  };
  const tools = () => acts && h("p.row.tools", h("span.lead", "With those ticked:"),
    canForAll("erase") && [button("Hold", "Setting the hold…", () => hold(chosen(), true)), button("Lift hold", "", lift)],
    can("write") && button("Correct…", "", correctOne),
    can("erase") && button("Erase…", "", () => go(link("erase", { ids: chosen().join(",") }))));
  return { line, tools };
}

const load = ({ user_id }, show, query) => (cursor) => call("person/records", { user_id, show, query, cursor, limit: 50 });
const none = (query, otherwise) => empty(query ? "None has those words. Try fewer, or look under Search." : otherwise);

const recordList = (show, label, intro, otherwise) => async (context) => card(null, intro && h("p.quiet", intro), await searchable(label, async (query) => {
  if (show === "everything" && !query) return empty("Type some words. You get what has them, and then what is close in meaning.");
  const { line, tools } = pickable(context);
  const found = await paged(load(context, show, query), (item) => line(item, inContext(context, item)), null);
  return found ? [found, tools()] : none(query && show !== "everything", otherwise);
}));

async function conversations(context) {
  const { user_id, link, id } = context;
  if (!id) {
    const line = (first) => h("li", h("a", { href: link(`conversations/${first.id}`) }, `${day(first.local_at)}, ${count(first.messages, "message")}`), said(cut(first.text)));
    return card(null, await paged((cursor) => call("person/conversations", { user_id, cursor, limit: 30 }), line, empty("They have no messages.")));
  }
  const { items, earlier, later } = await call("person/conversation", { user_id, id });
  const { line, tools } = pickable({ ...context, id: id !== items[0].id && id });
  const further = (to, words) => to && h("p", h("a.button", { href: link(`conversations/${to}`) }, words));
  return card(`Conversation of ${day(items[0].local_at)}`, further(earlier, "Earlier messages"),
    h("ul.list", items.map((item) => line(item))), further(later, "Later messages"),
    items[0].session_id && can("erase") && h("p", h("a", { href: link("erase", { conversation: id }) }, "Erase this whole conversation…")), tools());
}

async function factList(context) {
  const line = (fact) => h("li.line", h("div", said(fact.text), notes(day(fact.local_at), inContext(context, fact))), can("write") && button("Correct…", "", () => correct(context, fact.clauses)));
  return card(null, h("p.quiet", "Sentences of theirs that the assistant takes to be true now. Any other can be corrected from Search.", !can("write") && " To correct one, you need a token with the scope “write”."),
    await searchable("Find a fact", (query) => paged(load(context, "facts", query), line, none(query, "No fact has been found in their messages."))));
}

async function historyList(context) {
  const { user_id, request, link } = context;
  const undo = async ({ id }) => {
    await call("restore", { user_id, id, reference: request?.reference });
    go(undefined, "It is current again. What replaced it is still under Facts.");
  };
  const line = (item) => h("li.line",
    h("div", said(item.text), item.replaced_by && h("small", "Replaced by: ", h("bdi", item.replaced_by)),
      notes(`${day(item.local_at)} to ${day(item.superseded_at)}`, item.clauses[0].confidence && "a program guessed this", inContext(context, item))),
    h("div.row", can("write") && !item.restricted && button("Still true", "Saving…", () => undo(item)), can("erase") && h("a.button", { href: link("erase", { ids: item.id }) }, "Erase…")));
  return card(null, h("p.quiet", "Facts that were replaced. They are kept, but no longer treated as true."),
    await searchable("Find an earlier fact", (query) => paged(load(context, "history", query), line, none(query, "No fact of theirs has been replaced."))));
}

export const LISTS = {
  conversations,
  facts: factList,
  history: historyList,
  derived: recordList("derived", "Find a summary", "Summaries, notes and saved threads that were made from their messages.", "Nothing has been made from their messages."),
  held: recordList("held", "Find a held record", "A legal hold keeps a record through any erasure.", "Nothing is under legal hold. To set one, tick messages in a conversation or a search."),
  everything: recordList("everything", "Search all that is held on them", null, "Nothing was found. Try other words."),
};
