// Saying what is to be erased, and waiting for it.
import { Refusal, call, can, canForAll } from "./api.js";
import { address, card, choice, complain, field, fill, form, go, h, tick, title } from "./dom.js";
import { review } from "./review.js";
import { banner, workedOn } from "./requests.js";

const HOW = {
  meaning: ["A topic or a fact", "Describe it as they did. A program reads the chats, and can miss things or take too much."],
  literal: ["Exact words", "Such as a phone number or an address."],
  everything: ["Everything", "All that is held on them."],
};
const LONGEST = 10_000;
const READING = "Reading the conversations. This can take a while…";

// The preview goes as soon as the form no longer describes it.
function describing(heading, job, selector, ...fields) {
  const below = h("div");
  let edits = 0;
  const asking = form("form.stack", READING, async (given) => {
    const before = edits;
    const shown = await review({ ...job, selector: selector(given) });
    if (before !== edits) return;
    fill(below, shown);
    below.querySelector("h2").focus();
  }, fields, h("p", h("button.primary", "Preview")));
  asking.addEventListener("input", () => {
    edits++;
    fill(below);
  });
  return [card(heading, asking), below];
}

export async function erasing({ user_id, request, query }, restricting = false) {
  if (!(restricting ? canForAll("erase") : can("erase"))) throw new Refusal(403, "Ask whoever runs this server for a token with the scope “erase”.");
  const job = { request, restricting };
  if (query.ids) return review({ ...job, selector: { user_id, ids: query.ids.split(",") } });
  if (query.everything) return review({ ...job, selector: { user_id, everything: true } });
  if (query.conversation) {
    const [{ session_id }] = (await call("person/conversation", { user_id, id: query.conversation })).items;
    return review({ ...job, selector: { user_id, session_id } });
  }
  const wording = request?.wording?.length <= LONGEST ? request.wording : "";
  const about = field("What is it?", { kind: "textarea", name: "about", rows: 2, required: true, maxlength: LONGEST, text: wording });
  const how = choice(restricting ? "What is no longer to be used?" : "What is to be erased?", "how", HOW, "meaning");
  how.addEventListener("change", ({ target }) => (about.hidden = about.querySelector("textarea").disabled = target.value === "everything"));
  const selector = ({ how: match, about: words, strict }) => ({ user_id, strict: Boolean(strict), ...(match === "everything" ? { everything: true } : { about: words, match }) });
  return describing(restricting ? "Take out of use" : "Erase", job, selector, how, about,
    tick({ name: "strict" }, "Also take whole replies that the assistant wrote after reading it"));
}

export async function eraseEverywhere(query) {
  if (!canForAll("erase")) throw new Refusal(403, "Ask whoever runs this server for a token with the scope “erase” for all users.");
  const request = await workedOn(query);
  const job = { request, restricting: request?.kind === "restriction" };
  return [
    banner(request),
    title("Someone whom others mention"),
    describing(null, job, ({ about, exact }) => ({ all_users: true, about, match: exact ? "literal" : "meaning" }),
      field("Their name, e-mail address or phone number", { name: "about", required: true, maxlength: LONGEST }, "Everyone's chats are searched. Two people with one name cannot be told apart, so read the preview."),
      tick({ name: "exact" }, "Only these exact words")),
  ];
}

export async function jobPage({ request }, id) {
  const here = location.hash;
  let job = await call(`jobs/${id}`);
  (async () => {
    do {
      await new Promise((resolve) => setTimeout(resolve, job.receipt ? 0 : 300));
      if (!job.receipt) job = await call(`jobs/${id}`);
    } while (!job.receipt && location.hash === here);
    if (location.hash === here) go(address(`receipts/${job.receipt.id}`, { request }), "", true);
  })().catch((error) => complain({ message: `${error.message} The erasure goes on by itself: reload this page to see its receipt.` }));
  return [title("Erasing"), card(null, h("p", "The assistant can no longer read it. Each place is now being cleaned and checked."),
    h("progress", { "aria-label": "Erasing" }), h("p.quiet", "You can leave this page. The receipt will be under Receipts."))];
}
