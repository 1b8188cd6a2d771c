// Olvido's terms, in the words of someone who is no engineer.
import { h, tag } from "./dom.js";

export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
export const day = (time) => new Date(`${time.slice(0, 10)}T00:00Z`).toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });
export const moment = (time) => `${day(time)}, ${time.slice(11, 16)}`;
export const utc = (time) => `${moment(time)} UTC`;
export const today = () => new Date().toLocaleDateString("sv");

export const KINDS = {
  erasure: ["Erasure", "They want something, or everything, deleted."],
  access: ["Access", "They want a copy of what is held on them."],
  correction: ["Correction", "Something about them is wrong or out of date."],
  restriction: ["Restriction", "They want something kept, but no longer used."],
};

export const OUTCOMES = { erased: "Erased", partly_kept: "Partly kept", nothing_found: "Nothing found", no_such_user: "No such person", pending: "Not finished" };

// Receipts from before outcomes were signed have only the counts.
export const outcomeOf = ({ outcome, status, matched, counts }) =>
  outcome ?? (status === "pending" ? status : !matched ? "nothing_found" : counts.held ? "partly_kept" : "erased");

export function outcomeTag(receipt) {
  const outcome = outcomeOf(receipt);
  return tag(OUTCOMES[outcome], { erased: "good", pending: "bad" }[outcome] ?? "warn");
}

export function dueTag({ state, resolution, due }) {
  if (state === "closed") return tag(`Closed: ${resolution}`);
  const left = Math.round((Date.parse(due) - Date.parse(today())) / 864e5);
  if (left < 0) return tag(`${count(-left, "day")} overdue`, "bad");
  return tag(left ? `${count(left, "day")} left` : "Due today", left <= 7 ? "warn" : "quiet");
}

const RECORDS = { summary: "Summary", reflection: "Reflection", notes: "Notes", fact: "Fact", entity: "Name", example: "Taught to a model", thread: "Saved thread", metadata: "Label on a record" };
const ROLES = { user: "Person", assistant: "Assistant", tool: "Tool", function: "Tool", system: "Instructions", developer: "Instructions" };
export const speaker = ({ kind, role, name }) => (name ? h("bdi", name) : (RECORDS[kind] ?? ROLES[role] ?? "Message"));

const lines = (numbers, table) => Object.entries(table).filter(([name]) => numbers[name]).map(([name, words]) => words(numbers[name]));

const inMessages = ({ messages_erased: whole, messages_redacted: part }) =>
  (whole + part ? `, from ${count(whole + part, "message")}${whole && part ? ` (${whole} of them whole)` : ""}` : "");

export const erasedLines = (counts) => lines(counts, {
  clauses: (n) => count(n, "sentence") + inMessages(counts),
  derived_erased: (n) => `${count(n, "fact or summary", "facts and summaries")} made from those`,
  metadata_entries: (n) => `${count(n, "label")} on other records`,
  threads: (n) => `quotes in ${count(n, "saved thread")}`,
});

export const keptLines = ({ kept, counts }) => lines(kept ?? { hold: counts.held }, {
  hold: (n) => `${count(n, "record")} under legal hold`,
  review: (n) => `${count(n, "sentence")} that may be part of it, on which nobody has decided`,
  related: (n) => `${count(n, "other mention")} of a word in the request`,
  inferred_version: (n) => `${count(n, "statement")} that may be an earlier or later version of it`,
  damaged: (n) => `${count(n, "damaged record")} that could not be searched`,
});

// What a note tells a programmer to do is left out.
export const plainly = (note) => note.replace(/(: pass|\. Set) [\w_]+[= ].*/, ".").replaceAll("clause(s)", "sentence(s)");

export const bullets = (words) => h("ul.bullets", words.map((line) => h("li", line)));

export const PLACES = {
  records: "Messages",
  derived: "Facts and summaries",
  threads: "Saved threads",
  caches: "The model's working memory",
  weights: "What a model was taught",
  imports: "Unfinished imports",
  damaged: "Damaged records",
  holds: "Legal holds",
  guard: "Protection against its return",
  privacy_requests: "The request itself",
  exports: "Exported models",
  journal: "The record for backups",
  job: "The unfinished erasure",
  outside: "Elsewhere",
};

// In place of a signed sentence that only an engineer could follow. That one is in the download and on paper.
export const EXPLAINED = {
  "guard retained": "Scrambled traces are kept, to stop the erased text from being stored again. They cannot be read, but whoever runs the system could test a guess against them.",
  "caches untouched": "No running model had read it.",
  "weights untouched": "No model was trained on it here.",
  "derived untouched": "None had been made from it.",
  "outside not_covered": "Backups, files that were imported or exported, the logs of outside AI services, and traces on a computer's disk or in its memory. These were not checked.",
};

export const STATUSES = {
  erased: ["Erased", "good"],
  rebuilt: ["Made again without it", "good"],
  suppressed: ["Weakened, not erased", "warn"],
  unreachable: ["Can no longer be read", "good"],
  retained: ["Kept on purpose", "warn"],
  untouched: ["Had none of it", "quiet"],
  pending: ["Not done yet", "bad"],
  not_covered: ["Out of reach", "warn"],
};

export const SELECTORS = {
  everything: "Everything held on one person",
  session_id: "One conversation",
  ids: "Records that were picked by hand",
  about: "Whatever fitted a description",
  expired: "Whatever had been kept for as long as it may be",
  superseded: "Facts that were no longer true",
  rewind: "The end of a conversation, which was rolled back",
  hold_lifted: "What a legal hold had kept, once it was lifted",
};

export const REASONS = {
  chosen: "added by you",
  dropped: "kept by you",
  blended: "made from erased text",
  unsupported: "made from erased text",
  repeats_source: "made from erased text",
  saw: "written after reading it",
  restates: "repeats it",
  earlier_value: "an earlier version",
  later_value: "a later version",
  same_fact: "says the same",
  mentions: "has a word of it",
  inferred_version: "may be another version",
  similar_name: "a similar name",
  similar_identifier: "a similar number or address",
  other_time: "said at another time",
  other_owner: "may be someone else's",
  unreadable: "in a language that could not be read",
  held: "legal hold: kept, but out of use",
};
