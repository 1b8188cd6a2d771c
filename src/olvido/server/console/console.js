// Which page an address leads to, and signing in.
import { hasToken, me, signIn, signOut } from "./api.js";
import { button, card, complain, field, fill, form, go, h, tell, title, typed } from "./dom.js";
import { eraseEverywhere, jobPage } from "./erasing.js";
import { peoplePage, personPage } from "./people.js";
import { receiptPage, receiptsPage } from "./receipts.js";
import { newRequestPage, queuePage, requestPage } from "./requests.js";

const main = document.querySelector("main");
const [sections, leave] = ["sections", "leave"].map((id) => document.getElementById(id));

// A window's title is kept in the browser's history, so it names nobody.
const ROUTES = [
  [/^(?:requests)?$/, "Requests", queuePage],
  [/^requests\/new$/, "New request", newRequestPage],
  [/^requests\/(\w{32})$/, "Request", requestPage],
  [/^people$/, "People", peoplePage],
  [/^people\/(\w{32})(?:\/([a-z]+))?(?:\/(\w{32}))?$/, "Person", personPage],
  [/^people\/mentioned$/, "Someone whom others mention", eraseEverywhere],
  [/^receipts$/, "Receipts", receiptsPage],
  [/^receipts\/(\w{32})$/, "Receipt", receiptPage],
  [/^receipts\/job\/(\w{32})$/, "Erasing", jobPage],
  [/^/, "No such page", () => [title("There is no such page"), h("p", h("a", { href: "#/requests" }, "Go to the requests"))]],
];

const signInPage = () => h("div.narrow", title("Sign in"), card(null,
  h("p", "This is where you answer people who ask about the data that an assistant keeps on them."),
  form("form.stack", "Signing in…", async ({ token }) => {
    await signIn(token);
    go();
  },
  field("Token", { name: "token", type: "password", required: true, autocomplete: "off" }, "Whoever runs this server can make you one. It is forgotten when you close this tab."),
  h("p", h("button.primary", "Sign in")))));

const failurePage = (error) => [
  title(error.status === 404 ? "It is not here" : error.status === 403 ? "Your token does not allow this" : "This page could not be shown"),
  card(null, h("p", { role: "alert" }, error.message),
    h("p.row", ![403, 404].includes(error.status) && button("Try again", "Loading…", () => go()), h("a", { href: "#/requests" }, "Go to the requests"))),
];

let latest = 0;
async function show(done = "") {
  const turn = ++latest;
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  let [pattern, name, page] = ROUTES.find(([each]) => each.test(path));
  const slow = setTimeout(() => turn === latest && tell("Loading…", true), 200);
  // Nothing of the page before can be pressed under this address.
  main.inert = true;
  let content, refused;
  try {
    if (hasToken() && !me.scopes.length) await signIn();
    if (hasToken()) content = await page(Object.fromEntries(new URLSearchParams(query)), ...path.match(pattern).slice(1));
  } catch (error) {
    if (error.status === 401) refused = error;
    else content = failurePage(error);
  }
  clearTimeout(slow);
  if (turn !== latest) return;
  if (refused) signOut();
  if (!hasToken()) [name, content] = ["Sign in", signInPage()];
  for (const dialog of document.querySelectorAll("dialog")) dialog.remove();
  fill(main, content);
  main.inert = false;
  document.title = `${name} · Olvido`;
  sections.hidden = leave.hidden = !hasToken();
  for (const link of sections.children) link.ariaCurrent = link.hash === `#/${path.split("/")[0] || "requests"}` ? "page" : null;
  tell(done);
  if (refused) complain({ message: refused.message });
  main.querySelector(hasToken() ? "h1" : "input")?.focus({ preventScroll: true });
  const sought = main.querySelector(".sought");
  if (sought) sought.scrollIntoView({ block: "center" });
  else if (!done) scrollTo(0, 0);
}

function end() {
  signOut();
  typed.clear();
  return show();
}

addEventListener("hashchange", () => show());
addEventListener("moved", ({ detail }) => show(detail));
addEventListener("refused", async ({ detail }) => {
  await end();
  complain({ message: detail.message });
});
leave.addEventListener("click", end);
show();
