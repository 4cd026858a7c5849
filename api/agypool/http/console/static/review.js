// Goes from row to row without loading a page, and lets no key decide a row that the person has not seen.

import { PATIENCE_MS, byId, explain, parse, say, show } from "./console.js";
import { hasChanges, openFields } from "./review_fields.js";
import { fetchPicture, openSource } from "./review_source.js";

// Nobody takes in a row faster than this, and a doubled key comes sooner.
const SEEN_AFTER_MS = 400;
const ROWS_AHEAD = 2;

const screen = () => byId("review");
const undoable = [...byId("last").children];
let isBusy = false;
let looking;
let tier = null;

// The wait begins once the row and its picture are on the screen.
function startLooking() {
  const own = screen();
  clearTimeout(looking);
  delete own.dataset.seen;
  if (!own.ariaBusy) looking = setTimeout(() => (own.dataset.seen = ""), SEEN_AFTER_MS);
}

// A press that comes too early also starts the wait again, so that a key which keeps firing never gets through.
function mayDecide() {
  const isSeen = !isBusy && "seen" in screen().dataset;
  if (!isSeen) startLooking();
  if (!isSeen && !isBusy && hasChanges()) say("Not saved: the row was still opening. Press Enter again.", true);
  return isSeen;
}

const mayLeave = () => !isBusy && (!hasChanges() || confirm("Leave this row, and lose what you have typed?"));

async function open() {
  const own = screen();
  own.ariaBusy = "true";
  const drawn = openSource();
  openFields();
  const choice = own.querySelector("[name=tier]");
  if (choice && [...choice.options].some((option) => option.value === tier)) choice.value = tier;
  await drawn;
  // A hidden tab draws no frame, so its row does not count as seen.
  await new Promise(requestAnimationFrame);
  if (own !== screen()) return;
  own.ariaBusy = null;
  startLooking();
  setTimeout(() => fetchAhead(own).catch(() => {})); // Whatever failed is fetched again when it is needed.
}

// Only pictures are kept. A row is read afresh when it is shown, since somebody else may have decided it.
async function fetchAhead(own) {
  let ahead = own;
  const isRandom = own.dataset.address.includes("queue=spot");
  for (let count = isRandom ? 1 : ROWS_AHEAD; count && own === screen(); count--) {
    const next = ahead.querySelector("[rel=next]");
    if (!next || !ahead.querySelector(".sheet, pre.viewer")) return;
    ahead = (await parse(await fetch(next.getAttribute("href")))).getElementById("review");
    const picture = ahead.querySelector(".sheet img");
    if (picture) await fetchPicture(picture.getAttribute("src")).decode();
  }
}

function replaceScreen(page) {
  screen().replaceWith(page.getElementById("review").cloneNode(true));
  show(page);
  byId("last").replaceChildren(...undoable.slice(-1));
  open();
}

// Gives the reply and its page, if that is a review screen. Any other page is a message.
async function load(address, body) {
  isBusy = true;
  try {
    const reply = await fetch(address, { method: body ? "POST" : "GET", body, signal: AbortSignal.timeout(4 * PATIENCE_MS) });
    const page = await parse(reply);
    if (page.getElementById("review")) return { page, isDone: reply.ok };
    say(explain(reply, page), true);
  } catch {
    say(`The server did not answer${body ? ", so this may not have been saved" : ""}.`, true);
  } finally {
    isBusy = false;
  }
  return {};
}

function goTo(page) {
  const { address } = page.getElementById("review").dataset;
  if (address !== screen().dataset.address) history.pushState({ canGoBack: true }, "", address);
  replaceScreen(page);
}

// After an undo, the row's earlier decision is the one that its older entry takes back.
function noteUndone(form, page) {
  const { row, version } = page.getElementById("review").dataset;
  const at = undoable.findLastIndex((each) => each.dataset.row === form.dataset.row);
  if (at >= 0) undoable.splice(at, 1);
  const earlier = undoable.findLast((each) => each.dataset.row === row);
  if (earlier && !page.querySelector("#answer [role=alert]:not([hidden])")) earlier.elements.version.value = version;
}

async function send(form) {
  const isUndo = "row" in form.dataset;
  if (!mayDecide() || (form.id !== "fields" && !mayLeave())) return;
  const body = new URLSearchParams(new FormData(form));
  tier = body.get("tier") ?? tier;
  const { page, isDone } = await load(form.getAttribute("action"), body);
  if (!page) return;
  if (isUndo) noteUndone(form, page);
  if (isDone && form.id === "reading") say(`${tier} will read it again.`, false);
  undoable.push(...[...page.getElementById("last").children].map((each) => document.importNode(each, true)));
  goTo(page);
}

// This comes before the console's own listener, which would show the answer as a message.
document.addEventListener("submit", (event) => {
  if (!event.target.matches("#fields, #reading, [data-row]")) return;
  event.preventDefault();
  send(event.target);
}, { capture: true });

document.addEventListener("click", async (event) => {
  const link = event.target.closest("[data-step]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (!mayLeave()) return;
  // The row that was just settled has left the queue, and is still the one to go back to.
  if (link.rel === "prev" && history.state?.canGoBack) return history.back();
  const { page } = await load(link.href);
  if (page) goTo(page);
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key !== "Enter" || (target.matches("[data-lines]") && !event.ctrlKey && !event.metaKey)) return;
  if (event.repeat) {
    event.preventDefault();
  } else if (target.matches("#reading select, #fields :is(input, textarea)") && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    target.form.requestSubmit();
  }
}, { capture: true });

// Opening the choice of a tier is one key, and spending quota is a second, deliberate one.
document.addEventListener("beforetoggle", startLooking, { capture: true });

document.addEventListener("refresh", (event) => {
  const [own, fresh] = [screen().dataset, event.detail.getElementById("review").dataset];
  if (isBusy || own.address !== fresh.address) return event.preventDefault();
  if (own.state === fresh.state) return;
  const isInUse = () => hasChanges() || document.activeElement.matches("#review :is(input, textarea, select)");
  if (isInUse()) return void (byId("changed").hidden = false);
  const before = screen();
  fetch(own.address).then(parse).then((page) => {
    if (before !== screen() || isBusy || isInUse() || !page.getElementById("review")) return;
    replaceScreen(page);
    if (own.row) say("This row has just changed.", false);
  }, () => {}); // The next refresh tries again.
});

addEventListener("popstate", async () => {
  const { page } = await load(location.href);
  if (page) replaceScreen(page);
});
addEventListener("beforeunload", (event) => hasChanges() && event.preventDefault());

history.replaceState(history.state, "", screen().dataset.address);
open();
