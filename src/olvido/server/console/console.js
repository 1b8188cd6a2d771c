// Stored text only ever enters the page through `append`, as a text node.
const $ = (id) => document.getElementById(id);
const OUTCOMES = { erased: "Erased", partly_kept: "Partly kept", nothing_found: "Nothing found", no_such_user: "No such user", pending: "Pending" };
const KEPT = { hold: "under legal hold", related: "related mention(s)", inferred_version: "possible other version(s)", damaged: "damaged row(s)", review: "left for review" };
const PLACES = { records: "Clauses", caches: "KV caches", weights: "Adapters" };
const EDGES = { supports: "supports", blends: "blended", saw: "saw" };
const MAX_SHOWN = 500;
const state = { token: "", user: "", cursor: null, record: null, request: null, receipt: null };

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

async function call(path, body) {
  const reply = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${state.token}`, "content-type": "application/json" },
    body: body && JSON.stringify(body),
  });
  const value = await reply.json();
  if (!reply.ok) throw new Error(value.error.message);
  return value;
}

const forUser = (path, body) => call(path, { user_id: state.user, ...body });
const when = (time) => `${time.slice(0, 10)} ${time.slice(11, 16)} UTC`;

// One action at a time, so that a slow reply about one user is never shown under another.
let queue = Promise.resolve();
function on(node, type, action) {
  node.addEventListener(type, (event) => {
    event.preventDefault();
    queue = queue.then(async () => {
      $("problem").textContent = $("status").textContent = "";
      try {
        await action(node.elements);
      } catch (error) {
        $("status").textContent = "";
        $("problem").textContent = error instanceof TypeError ? "The server could not be reached." : error.message;
      }
    });
  });
}

function fill(id, items, otherwise) {
  $(id).replaceChildren(...(items.length ? items : [make("li", "quiet", otherwise)]));
}

function entry(text, note, action) {
  const inner = make(action ? "button" : "div", "entry", make("bdi", "", text), make("small", "", note));
  if (action) on(inner, "click", action);
  return make("li", "", inner);
}

function recordEntry(record, edge) {
  const kind = record.kind === "episode" ? `${record.role} message` : record.kind;
  const flags = [record.superseded_at && "superseded", record.redacted && "redacted", record.held && "legal hold", record.restricted && "restricted"];
  const note = [edge, kind, when(record.at), record.session_id && `session ${record.session_id}`, ...flags];
  return entry(record.text, note.filter(Boolean).join(" · "), () => showRecord(record));
}

function close(...sections) {
  for (const id of sections) {
    $(id).hidden = true;
    for (const list of $(id).querySelectorAll("ul")) list.replaceChildren();
  }
}

function show(section) {
  $(section).hidden = false;
  $(`${section}-title`).focus();
}

async function listRecords(more = false) {
  const query = $("search").elements.query.value.trim();
  const page = await (query ? forUser("recall", { query, k: 20 }) : forUser("export", { cursor: more ? state.cursor : null }));
  // In a list of everything, a fact would only repeat its message.
  const items = page.items.filter((r) => query || !(r.kind === "fact" && r.role)).map((r) => recordEntry(r));
  if (more) $("records").append(...items);
  else fill("records", items, "Nothing is stored for this user.");
  state.cursor = page.next;
  $("more").hidden = !page.next;
}

async function listReceipts() {
  const receipts = [];
  let cursor = null;
  do {
    const page = await forUser("receipts", { cursor, limit: 1000 });
    receipts.push(...page.items);
    cursor = page.next;
  } while (cursor);
  const note = (receipt) => `${outcomeOf(receipt)} ${receipt.matched} matched`;
  const title = (receipt) => [when(receipt.time), receipt.reference].filter(Boolean).join(" · ");
  fill("receipts", receipts.reverse().map((r) => entry(title(r), note(r), () => showReceipt(r))), "None yet.");
}

async function showRecord(record) {
  const [history, links] = await Promise.all([forUser("history", { about: record.id }), forUser("lineage", { id: record.id })]);
  state.record = record;
  fill("history", history.items.map((version) => recordEntry(version)), "None.");
  for (const side of ["sources", "derived"]) {
    fill(side, links[side].map((link) => recordEntry(link.record, EDGES[link.edge])), "Nothing.");
  }
  const held = Object.entries(links.artifacts).map(([kind, count]) => `${count} ${kind}`);
  $("artifacts").textContent = held.length ? `Also in: ${held.join(", ")}.` : "No cache or adapter holds it.";
  show("detail");
}

// Receipts from before outcomes were signed have only the counts.
function outcomeOf({ outcome, kept, status, matched, counts }) {
  kept ??= { hold: counts.held };
  outcome ??= status === "pending" ? status : !matched ? "nothing_found" : counts.held ? "partly_kept" : "erased";
  const still = Object.entries(kept).filter(([, count]) => count).map(([why, count]) => `${count} ${KEPT[why] ?? why}`);
  return `${OUTCOMES[outcome] ?? outcome}.${still.length ? ` Still stored: ${still.join(", ")}.` : ""}`;
}

async function showPlan(request) {
  close("plan", "receipt");
  const plan = await forUser("forget/plan", request);
  const similar = plan.similar_users.length ? ` Did you mean ${plan.similar_users.join(" or ")}?` : "";
  const absent = plan.out_of_reach.length ? ` Not reachable from this server: ${plan.out_of_reach.join(", ")}.` : "";
  $("expected").textContent = `The receipt would say: ${outcomeOf(plan)}${similar}${absent} ${plan.notes.join(" ")}`.trim();
  state.request = { ...request, approve: plan.digest };
  const counts = Object.entries({ ...plan.places, records: plan.counts.clauses }).map(([place, count]) => [PLACES[place] ?? place, count]);
  counts.push(["Derived records", plan.counts.derived_erased], ["Threads", plan.counts.threads], ["Kept under hold", plan.counts.held]);
  fill("reach", counts.map(([place, count]) => make("li", "", make("b", "", String(count)), place)));
  for (const [id, matches] of [["matches", plan.matches], ["kept", plan.near_misses]]) {
    const whose = (match) => (match.user_id === state.user ? "" : ` · in the memory of ${match.user_id}`);
    const items = matches.slice(0, MAX_SHOWN).map((match) => entry(match.text, match.why + whose(match)));
    if (matches.length > MAX_SHOWN) items.push(make("li", "quiet", `And ${matches.length - MAX_SHOWN} more.`));
    fill(id, items, "Nothing matches. Erasing gives a receipt that says so.");
  }
  $("kept").hidden = $("kept-title").hidden = !plan.near_misses.length;
  $("confirm").reset();
  show("plan");
}

function showReceipt(receipt) {
  state.receipt = receipt;
  $("outcome").textContent = outcomeOf(receipt);
  const counts = Object.entries(receipt.counts).filter(([, count]) => count);
  const facts = {
    Status: receipt.status,
    Signed: `${when(receipt.time)}, log entry ${receipt.sequence}`,
    Ticket: receipt.reference,
    By: receipt.actor,
    Chosen: { meaning: "By meaning, which can miss and can overreach", literal: "By its exact words" }[receipt.match] ?? `By ${receipt.selector}`,
    Note: receipt.selection?.notes?.join(" "),
    Follows: receipt.follows,
    Counts: counts.map(([name, count]) => `${name.replaceAll("_", " ")} ${count}`).join(", ") || "Nothing matched",
    Id: receipt.id,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  $("facts").replaceChildren(...known.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]));
  const order = ["records", "derived", "threads", "caches", "weights"];
  const rank = (name) => (order.includes(name) ? order.indexOf(name) : order.length);
  const rows = Object.entries(receipt.places).sort(([a], [b]) => rank(a) - rank(b)).map(([name, { status, detail }]) =>
    make("tr", "", make("th", "", name), make("td", "", make("span", `status ${status}`, status.replace("_", " "))), make("td", "", detail)));
  $("places").replaceChildren(...rows);
  $("signed").textContent = JSON.stringify(receipt);
  $("verdict").textContent = "";
  show("receipt");
}

on($("open"), "submit", async ({ token, user }) => {
  Object.assign(state, { token: token.value.trim(), user: user.value.trim(), request: null });
  document.querySelector("main").hidden = true;
  for (const label of document.querySelectorAll(".whose")) label.textContent = state.user;
  close("detail", "plan", "receipt");
  for (const form of ["search", "preview"]) $(form).reset();
  $("preview").elements.about.disabled = false;
  await Promise.all([listRecords(), listReceipts()]);
  document.querySelector("main").hidden = false;
  $("welcome").hidden = true;
  $("search").elements.query.focus();
});

on($("search"), "submit", () => listRecords());
on($("more"), "click", () => listRecords(true));
on($("forget-one"), "click", () => showPlan({ ids: [state.record.id] }));
on($("cancel"), "click", () => {
  close("plan");
  $("preview").elements.about.focus();
});

$("preview").addEventListener("input", () => {
  const { selector, about } = $("preview").elements;
  about.disabled = selector.value === "everything";
  // The plan on the page is no longer the one that the form describes.
  close("plan");
});

on($("preview"), "submit", ({ selector, about, strict }) => {
  const others = { everything: { everything: true }, session_id: { session_id: about.value } };
  return showPlan({ ...(others[selector.value] ?? { about: about.value, match: selector.value }), strict: strict.checked });
});

on($("confirm"), "submit", async ({ reference }) => {
  if ($("plan").hidden) return;
  close("plan", "detail");
  let job = await forUser("forget", { ...state.request, reference: reference.value.trim() || null });
  $("status").textContent = "Erasing. It can no longer be read; the receipt follows when every place has been checked.";
  // What was erased leaves this page too.
  $("search").elements.query.value = $("preview").elements.about.value = "";
  state.request = state.record = null;
  await listRecords();
  while (!job.receipt) {
    await new Promise((resolve) => setTimeout(resolve, 300));
    job = await call(`jobs/${job.id}`);
  }
  $("status").textContent = "";
  await listReceipts();
  showReceipt(job.receipt);
});

on($("verify"), "click", async () => {
  const found = await call("verify", { receipt: state.receipt });
  $("verdict").className = found.ok ? "good" : "bad";
  $("verdict").textContent = found.ok
    ? `Verified by the server: the signature is good, and the log's ${found.entries} entries are intact.`
    : `Not verified. ${found.problems.join(" ")}`;
});

on($("print"), "click", () => window.print());
on($("download"), "click", () => {
  const url = URL.createObjectURL(new Blob([JSON.stringify(state.receipt, null, 2)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href: url, download: `receipt-${state.receipt.id}.json` }).click();
  URL.revokeObjectURL(url);
});
