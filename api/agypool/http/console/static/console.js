// Keeps the page up to date, and sends its forms without leaving it. Every page also works without this.

const EVERY_MS = 2000;
const PATIENCE_MS = 15000;
const SAID_FOR_MS = 6000;
const DOUBLE_CLICK_MS = 600;
const DAY_MS = 86400000;

const byId = (id) => document.getElementById(id);
const parse = async (reply) => new DOMParser().parseFromString(await reply.text(), "text/html");

function localise(root) {
  for (const element of root.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const away = Math.abs(time - Date.now());
    const day = away > 6 * DAY_MS ? { month: "short", day: "numeric" } : away > DAY_MS / 2 ? { weekday: "short" } : {};
    element.textContent = time.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit" });
    element.title = time.toLocaleString();
  }
}

// Changes only what differs, so that focus, selection, scrolling and open <details> survive.
function morph(old, fresh) {
  // A form is never turned into another: a click that is under way must not land on a different action.
  if (old.nodeName !== fresh.nodeName || old.getAttribute?.("action") !== fresh.getAttribute?.("action")) {
    old.replaceWith(fresh);
  } else if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
    freshes.forEach((child, index) => (olds[index] ? morph(olds[index], child) : old.append(child)));
    olds.slice(freshes.length).forEach((child) => child.remove());
  }
}

let acting = false;

// Not `disabled`, which would take the focus away.
function markButtons() {
  for (const button of document.querySelectorAll("[data-place]")) button.ariaDisabled = acting ? "true" : null;
}

function show(page) {
  const focused = document.activeElement;
  localise(page);
  morph(byId("page"), page.getElementById("page"));
  document.title = page.title;
  markButtons();
  if (focused.dataset.place && !focused.isConnected) {
    const heir = document.querySelector(`[data-place="${CSS.escape(focused.dataset.place)}"]`);
    (heir ?? document.querySelector("main")).focus({ preventScroll: true });
  }
}

function explain(reply, page) {
  if (reply.status === 401) return "You are signed out. Open the link that agypool up or agypool serve prints.";
  return page.getElementById("message")?.textContent ?? `The server answered with status ${reply.status}.`;
}

let newest = 0;

async function refresh() {
  if (!("live" in byId("page").dataset)) return;
  const turn = ++newest;
  let trouble = null;
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = await parse(reply);
    if (turn !== newest) return;
    if (reply.ok) show(page);
    else trouble = explain(reply, page);
  } catch {
    trouble = "The server does not answer.";
  }
  byId("stale").textContent = trouble ? `Not up to date. ${trouble}` : "";
  byId("stale").hidden = !trouble;
}

async function keepFresh() {
  const began = performance.now();
  if (!document.hidden) await refresh();
  // A page that is slow to make is asked for less often.
  setTimeout(keepFresh, Math.max(EVERY_MS, Math.min(10 * (performance.now() - began), PATIENCE_MS)));
}

let saidUntil;

function say(words, failed) {
  Object.assign(byId("said"), { textContent: words, hidden: false }).classList.toggle("bad", failed);
  clearTimeout(saidUntil);
  saidUntil = setTimeout(() => (byId("said").hidden = true), SAID_FOR_MS);
}

// The second click of a double click would land on the button that took the place of the first.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("[data-place]")) event.preventDefault();
});

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.method !== "post") return;
  event.preventDefault();
  if (acting || (form.dataset.ask && !confirm(form.dataset.ask))) return;
  acting = true;
  markButtons();
  const settled = new Promise((resolve) => setTimeout(resolve, DOUBLE_CLICK_MS));
  try {
    const reply = await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form, button)) });
    const page = await parse(reply);
    say(explain(reply, page), !reply.ok);
    if (page.querySelector("#message[data-gone]")) {
      newest++;
      show(page);
      byId("stale").hidden = true;
    }
  } catch {
    say("The server did not answer, so this may not have been done.", true);
  }
  await Promise.all([refresh(), settled]);
  acting = false;
  markButtons();
});

localise(document);
if ("live" in byId("page").dataset) {
  setTimeout(keepFresh, EVERY_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
