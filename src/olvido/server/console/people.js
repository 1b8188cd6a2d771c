// The list of people, and the frame and first page of one person.
import { call, can, canForAll, me } from "./api.js";
import { address, button, card, download, empty, fill, form, h, paged, said, searchable, tag, tick, title } from "./dom.js";
import { erasing } from "./erasing.js";
import { receiptList } from "./receipts.js";
import { LISTS } from "./records.js";
import { banner, requestLine, workedOn } from "./requests.js";
import { count } from "./words.js";

const TABS = { "": "Overview", conversations: "Conversations", facts: "Facts", history: "History", derived: "Summaries", held: "Holds", everything: "Search" };

export async function peoplePage(query) {
  if (me.person) return personPage(query, me.person);
  const line = (person) => h("li.line", h("a", { href: address(`people/${person.key}`) }, h("bdi", person.user_id)),
    h("div.tags", person.only_similar && tag("A similar id", "warn"), person.open_request && tag("Open request", "warn")));
  return [
    h("div.heading", title("People"), can("erase") && h("a.button", { href: address("people/mentioned") }, "Erase someone whom others mention")),
    card(null, await searchable("Find by user id", (words) => paged((cursor) => call("people", { query: words, cursor, limit: 50 }), line,
      empty(words ? "Nobody has that in their id. Try a part of it." : "Nothing is held on anyone yet.")))),
  ];
}

async function overview({ person, user_id, link }) {
  const { profile } = await call("profile", { user_id, budget: 1000 });
  const { counts } = person;
  const figure = (tab, words) => h("li", h("a", { href: link(tab) }, words));
  return [
    card("What is held", h("ul.figures",
      figure("conversations", `${count(counts.messages, "message")} in ${count(counts.conversations, "conversation")}`),
      figure("facts", count(counts.facts, "current fact")), figure("history", count(counts.history, "earlier fact")),
      figure("derived", count(counts.derived, "summary or note", "summaries and notes")), figure("held", `${counts.held} under legal hold`))),
    card("Profile", profile.length
      ? [h("p.quiet", "The assistant is reminded of these every time. A program chose them."), h("ul.list", profile.map((fact) => h("li", said(fact.text))))]
      : empty("No lasting fact has been found.")),
    card("Requests", person.requests.length ? h("ul.list", person.requests.map(requestLine)) : empty("They have made none."),
      can("erase") && h("p", h("a.button", { href: address("requests/new", { person: person.key }) }, "New request"))),
    card("Receipts", await receiptList({ user_id }, "Nothing of theirs has been erased.")),
  ];
}

function exporting({ person, user_id, request }) {
  const result = h("div", { role: "status" });
  const name = `data-${request?.reference ?? "export"}`;
  const make = async (chosen) => {
    const speakers = Object.keys(chosen).map((n) => person.speakers[n]);
    const made = await call("access", { user_id, speakers, reference: request?.reference });
    fill(result, made.notices.map((notice) => h("p.notice", notice)),
      h("p", "It is ready. Read the page before you send it: their messages may tell of other people. No erasure reaches these files, so delete your copies afterwards."),
      h("p.row", button("Download the page", "", () => download(`${name}.html`, made.page, "text/html"), "primary"), button("Download as JSON", "", () => download(`${name}.json`, made.content))));
  };
  return card("Export their data",
    h("p", "This has their messages, facts, history, summaries, holds and receipts, as a page that they can read and as JSON for a program."),
    form("form.stack", "Gathering everything…", make,
      person.speakers.length + person.unnamed > 1 && h("fieldset", h("legend", "Several people speak here. Which names are theirs? The others' messages are left out."),
        person.speakers.map((speaker, n) => tick({ name: String(n) }, h("bdi", speaker)))),
      h("p", h("button", "Make the export"))),
    result);
}

export async function personPage(query, key, tab = "", id) {
  const [person, request] = await Promise.all([call("person", { key }), workedOn(query, key)]);
  const link = (path, more) => address(`people/${key}${path && "/"}${path}`, { request: request?.id, ...more });
  const context = { person, user_id: person.user_id, request, link, query, id };
  const pages = { ...LISTS, export: exporting, erase: erasing, restrict: (given) => erasing(given, true) };
  const action = (path, words) => tab !== path && h("a.button", { href: link(path) }, words);
  return [
    banner(request),
    h("div.heading", title(h("bdi", person.user_id)),
      h("div.row", action("export", "Export"), canForAll("erase") && action("restrict", "Restrict"), can("erase") && action("erase", "Erase"))),
    !person.known && h("p.notice", "Nothing is held under this id.", person.similar_users.length > 0 && [" Similar ids: ", h("bdi", person.similar_users.join(", ")), "."]),
    h("nav.tabs", { "aria-label": "What is held on them" }, Object.entries(TABS).map(([path, words]) => h("a", { href: link(path), "aria-current": path === tab && "page" }, words))),
    await (Object.hasOwn(pages, tab) ? pages[tab] : overview)(context),
  ];
}
