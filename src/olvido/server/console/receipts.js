// Receipts: listed, found, and each in plain words.
import { Refusal, call, canForAll, me } from "./api.js";
import { address, button, card, download, empty, facts, field, form, go, h, notes, paged, tag, tell, title, typed } from "./dom.js";
import { EXPLAINED, OUTCOMES, PLACES, SELECTORS, STATUSES, bullets, erasedLines, keptLines, outcomeOf, outcomeTag, plainly, utc } from "./words.js";

const HEADLINES = {
  erased: "What was found has been erased.",
  partly_kept: "Something was found, and some or all of it is still kept.",
  nothing_found: "Nothing was found, so nothing was erased.",
  no_such_user: "Nothing was held under that id, so nothing was erased.",
  pending: "The assistant can no longer read it, but the erasure had not finished everywhere.",
};
const CHOSEN = { meaning: ". A program judged what fitted, and can miss things or take too much", literal: ", by its exact words" };
const asked = (receipt) => `${SELECTORS[receipt.selector] ?? receipt.selector}${receipt.all_users ? ", in everyone's chats" : ""}`;

export function receiptList(filters, otherwise) {
  const line = (receipt) => h("li.line",
    h("div", h("a", { href: address(`receipts/${receipt.id}`) }, utc(receipt.time)), notes(receipt.reference && h("bdi", receipt.reference), asked(receipt))), outcomeTag(receipt));
  return paged((cursor) => call("receipts", { user_id: me.user, ...filters, newest_first: true, cursor, limit: 50 }), line, empty(otherwise));
}

export async function receiptsPage({ outcome, since, until }) {
  const reference = typed.get(location.hash);
  const filter = ({ reference: ticket, ...rest }) => {
    typed.set(address("receipts", rest), ticket);
    go(address("receipts", rest));
  };
  const checkpoint = async () => {
    download("log.checkpoint", await call("checkpoint"), "text/plain");
    tell("Downloaded. Whoever keeps this file can later check that no receipt was changed or removed.");
  };
  const filtered = reference || outcome || since || until;
  return [
    h("div.heading", title("Receipts"), button("Download a checkpoint for an auditor", "Signing…", checkpoint)),
    card(null,
      form("form.row.filters", "Searching…", filter,
        field("Ticket", { name: "reference", type: "search", maxlength: 512, value: reference }),
        field("Outcome", { name: "outcome", options: { "": "Any", ...OUTCOMES }, value: outcome }),
        field("From", { name: "since", type: "date", value: since }),
        field("To", { name: "until", type: "date", value: until, min: since }),
        h("button", "Find")),
      await receiptList({ reference, outcome, since, until }, filtered ? "No receipt fits. A ticket must be typed exactly." : "There are none yet. Each erasure leaves one here.")),
  ];
}

function places(receipt) {
  const order = Object.keys(PLACES);
  const rank = (name) => (order.includes(name) ? order.indexOf(name) : order.indexOf("imports"));
  return h("ul.list", Object.entries(receipt.places).sort(([a], [b]) => rank(a) - rank(b)).map(([name, { status, detail }]) =>
    h("li.line", h("div", h("b", Object.hasOwn(PLACES, name) ? PLACES[name] : name), h("small", EXPLAINED[`${name} ${status}`] ?? detail)), tag(...STATUSES[status]))));
}

export async function receiptPage({ request }, id) {
  const [receipt] = (await call("receipts", { id, user_id: me.user })).items;
  if (!receipt) throw new Refusal(404, "There is no such receipt. Look for it under Receipts, by its ticket or its date.");
  const pending = receipt.status === "pending";
  const latest = pending && (await call("receipts", { id: receipt.job, user_id: me.user, newest_first: true, limit: 1 })).items[0];
  const [gone, kept] = [erasedLines(receipt.counts), keptLines(receipt)];
  const keeping = Object.entries(receipt.places).filter(([name, { status }]) => status === "retained" && !Object.hasOwn(PLACES, name));
  kept.push(...keeping.map(([name]) => `something in “${name}”, by its own account`));
  const restricted = !pending && receipt.counts.held > 0 && !receipt.counts.clauses && receipt.selector !== "expired";
  const verify = async () => {
    const found = await call("verify", { receipt });
    if (!found.ok) throw new Error(`It does not verify. Tell whoever runs this server. ${found.problems.slice(0, 3).join(" ")}`);
    tell("The server finds the signature good, and its log intact. To check without trusting the server, download the proof.");
  };
  const retry = async () => {
    const signed = (await call("resume", {})).items.findLast((each) => each.job === receipt.job);
    go(address(`receipts/${signed?.id ?? id}`, { request }), signed?.status === "complete" ? "It has finished." : "It has not finished yet.", true);
  };
  return [
    h("div.heading", title("Erasure receipt"), request && h("a.button.primary.screen", { href: address(`requests/${request}`) }, "Back to the request")),
    card(null,
      h("p.outcome", outcomeTag(receipt), " ", restricted ? "What was found is kept under a legal hold, and is no longer used." : HEADLINES[outcomeOf(receipt)]),
      pending && h("p.notice.screen", latest.id !== id
        ? ["More has been done since. ", h("a", { href: address(`receipts/${latest.id}`, { request }) }, "See the later receipt")]
        : ["The server keeps trying. If it stays so, show an engineer what is marked “Not done yet”. ", canForAll("erase") && button("Try now", "Trying…", retry)]),
      facts({
        "Asked for": `${asked(receipt)}${CHOSEN[receipt.match] ?? ""}.`,
        Erased: gone.length > 0 && bullets(gone),
        "Still kept": kept.length > 0 && bullets(kept),
        Note: receipt.selection?.notes?.map(plainly).join(" "),
        Ticket: receipt.reference && h("bdi", receipt.reference),
        By: receipt.actor && h("bdi", receipt.actor),
        Signed: `${utc(receipt.time)}, as entry ${receipt.sequence} of the log`,
        Follows: receipt.follows && h("a", { href: address(`receipts/${receipt.follows}`) }, "An earlier receipt"),
        Number: receipt.id,
      }),
      h("p.row.screen", button("Print", "", () => print()),
        button("Download", "", () => download(`receipt-${id}.json`, receipt)),
        button("Download with proof", "Proving…", async () => download(`proof-${id}.json`, await call("prove", { receipt }))),
        button("Verify", "Checking the whole log…", verify))),
    card("What was checked", places(receipt)),
    h("pre.paper", JSON.stringify(receipt)),
  ];
}
