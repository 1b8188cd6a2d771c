// A preview: each sentence in its conversation, to be ticked or unticked, and then confirmed.
import { call } from "./api.js";
import { address, ask, button, card, empty, field, fill, form, go, h, notes, said, tag, tick, typed } from "./dom.js";
import { REASONS, bullets, count, erasedLines, keptLines, moment, plainly, speaker } from "./words.js";

export async function review({ selector, request, restricting }) {
  const add = new Set();
  const drop = new Set();
  const whole = h("div");
  const verb = restricting ? "taken out of use" : "erased";
  const tally = h("span", { role: "status" });
  let plan, changed;

  const amended = () => (plan?.can_change ? { ...selector, add: [...add], drop: [...drop] } : selector);
  const clauses = () => plan.excerpts.flatMap((each) => each.lines).flatMap((line) => line?.clauses ?? []).filter(Boolean);
  const goes = ({ id, fate }) => add.has(id) || (["goes", "held"].includes(fate) && !drop.has(id));

  function recount() {
    const ticked = new Set([...add, ...clauses().filter(goes).map(({ id }) => id)]);
    tally.textContent = plan.can_change && !plan.not_shown ? `${count(ticked.size, "sentence")} ticked` : "";
  }

  function choose({ id }, on) {
    (on ? add : drop).add(id);
    (on ? drop : add).delete(id);
    changed = true;
    // A search can show a sentence that the preview has too.
    for (const box of whole.querySelectorAll("input[data-id]")) if (box.dataset.id === id) box.checked = on;
    recount();
  }

  function sentence(clause) {
    if (!clause) return h("p.gap", "…");
    const label = [said(clause.text), clause.fate === "review" && tag("Check this", "warn"), REASONS[clause.why] && tag(REASONS[clause.why])];
    const box = { "data-id": clause.id, checked: goes(clause), disabled: clause.fixed || !plan.can_change, change: ({ target }) => choose(clause, target.checked) };
    return h(`div.sentence.${clause.fate}`, tick(box, label));
  }

  const message = (line) => (line
    ? h(`li.${line.role === "user" ? "theirs" : "other"}`, notes(h("b", speaker(line)), line.local_at && moment(line.local_at)), line.clauses.map(sentence))
    : h("li.gap", "…"));

  const excerpt = (each) => h("section.excerpt",
    h("h3", each.conversation ? "In a conversation" : "In summaries, labels and saved threads", each.user_id !== selector.user_id && [" of ", h("bdi", each.user_id)]),
    h("ul.list", each.lines.map(message)));

  function finder() {
    const found = h("div");
    const search = async ({ query }) => {
      const { items } = await call("person/records", { user_id: selector.user_id, show: "everything", query, limit: 20 });
      const listed = new Map(clauses().map((clause) => [clause.id, clause]));
      const lines = items.filter((item) => item.clauses.length && !item.restricted)
        .map((item) => ({ ...item, clauses: item.clauses.map(({ id, text }) => listed.get(id) ?? { id, text, fate: "stays" }) }));
      fill(found, lines.length ? h("ul.list", lines.map(message)) : empty("Nothing was found. Try other words."));
    };
    return h("section.excerpt", h("h3", "Was something missed?"),
      form("form.row.search", "Searching…", search, field("Search their messages, and tick what belongs", { name: "query", type: "search", required: true, maxlength: 512 }), h("button", "Search")), found);
  }

  const headline = () => (plan.going
    ? `${count(plan.going, "sentence")} would be ${verb}${plan.users > 1 ? `, from ${plan.users} people` : ""}`
    : plan.kept.hold ? "All of it is under legal hold" : plan.outcome === "no_such_user" ? "Nothing is held under this id" : "Nothing was found");

  async function load() {
    plan = await call("forget/preview", amended());
    changed = false;
    const warnings = [...plan.notes.map(plainly), plan.out_of_reach.length > 0 && `This server cannot reach ${plan.out_of_reach.join(", ")}. The erasure would stay unfinished until an engineer completes it.`];
    fill(whole, card(null,
      h("h2", { tabindex: -1 }, headline()),
      plan.can_change && plan.excerpts.length > 0 && h("p", "What is ticked goes. Untick what should stay, and tick what was missed."),
      plan.review > 0 && h("p.notice", `${count(plan.review, "more sentence")} may be part of it. Look for “Check this”.`),
      !plan.going && !plan.kept.hold && h("p", "Try other words, or go on for a receipt that says so."),
      warnings.map((words) => words && h("p.notice", words)),
      plan.excerpts.map(excerpt),
      plan.not_shown > 0 && h("p.notice", `${count(plan.not_shown, "more is", "more are")} not shown.`),
      plan.can_change && selector.user_id && finder(),
      h("p.row.tools", button("Continue…", "Checking your changes…", proceed, "primary"), tally)));
    recount();
  }

  async function proceed() {
    // Someone has now looked at these, so the receipt must not say that they wait for that.
    const left = plan.can_change ? clauses().filter((clause) => clause.fate === "review" && !clause.fixed && !goes(clause)) : [];
    for (const clause of left) choose(clause, false);
    if (changed) {
      await load();
      whole.querySelector(".tools button").focus();
    }
    const [going, kept] = [erasedLines(plan.counts), keptLines(plan)];
    if (drop.size) kept.push(`${count(drop.size, "sentence")} that you left unticked`);
    ask({
      heading: restricting ? "Take this out of use?" : going.length ? "Erase this for good?" : "Sign a receipt?",
      body: [
        restricting
          ? h("p", `${count(plan.going, "sentence")} will be kept under a legal hold, where the assistant cannot see them. They cannot be put back in use: lifting the hold erases them. Summaries that the assistant made from them are erased now.`)
          : going.length ? [h("p", "This cannot be undone. It erases:"), bullets(going)] : h("p", "Nothing will be erased."),
        kept.length > 0 && [h("p", "It keeps:"), bullets(kept)],
        request ? h("p", "The receipt joins request ", h("bdi", request.reference), ".") : field("Ticket (optional)", { name: "reference", maxlength: 512 }, "It is signed into the receipt, so put nothing personal in it."),
      ],
      confirm: restricting ? "Take out of use" : going.length ? "Erase for good" : "Sign the receipt",
      tone: "danger",
      working: "Working…",
      action: async ({ reference = request?.reference }) => {
        if (!request && selector.user_id?.length > 2 && reference?.toLowerCase().includes(selector.user_id.toLowerCase()) && /\D/.test(selector.user_id)) {
          throw new Error("The ticket has their id in it, and would be kept for good. Use a ticket number.");
        }
        const job = await call(restricting ? "restrict" : "forget", { ...amended(), approve: plan.digest, reference }).catch((error) => {
          if (error.status !== 409) throw error;
          changed = true;
          throw new Error("Their data has changed since this preview, and nothing was erased. Cancel, and choose Continue to see it afresh.");
        });
        typed.clear();
        go(address(`receipts/job/${job.id}`, { request: request?.id }), "", true);
      },
    });
  }

  await load();
  return whole;
}
