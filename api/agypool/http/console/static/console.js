// Keeps the page up to date, and sends its forms without leaving it. Every page also works without this.

const EVERY_MS = 2000;
export const PATIENCE_MS = 15000;
const SAID_FOR_MS = 6000;
const DOUBLE_CLICK_MS = 600;
const DAY_MS = 86400000;

export const byId = (id) => document.getElementById(id);
export const parse = async (reply) => new DOMParser().parseFromString(await reply.text(), "text/html");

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
  // What a person types in is left to the script that owns it.
  if (old.dataset?.kept !== undefined && old.id === fresh.id) return;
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

let newest = 0;

// A refresh that is still under way would bring back what was there before, so it is dropped.
export function show(page) {
  newest++;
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

export function explain(reply, page) {
  if (reply.status === 401) return "You are signed out. Open the link that agypool up or agypool serve prints.";
  return page.getElementById("message")?.textContent ?? `The server answered with status ${reply.status}.`;
}

async function refresh() {
  if (!("live" in byId("page").dataset)) return;
  const turn = ++newest;
  let trouble = null;
  try {
    const reply = await fetch(byId("page").dataset.live || location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = await parse(reply);
    if (turn !== newest) return;
    if (!reply.ok) trouble = explain(reply, page);
    else if (document.dispatchEvent(new CustomEvent("refresh", { detail: page, cancelable: true }))) show(page);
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

export function say(words, failed) {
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
  if (form.method !== "post" || event.defaultPrevented) return;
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

export const isTyping = (element) => element.matches("input, textarea, select");

// On a layout with no Latin letters, a key has the letter of its place. A capital is never a command.
export const keyOf = ({ key = "", code }) => (/^(?![a-z])\p{Ll}$/u.test(key) && code.match(/^Key(.)$/)?.[1].toLowerCase()) || key;

// A key presses the button or link that names it. It listens on the window, so that a page's own keys come first.
addEventListener("keydown", (event) => {
  const { target, ctrlKey, metaKey, altKey } = event;
  // AltGr, with which some layouts type brackets, counts as Ctrl and Alt.
  const isChord = (ctrlKey || metaKey || altKey) && !(ctrlKey && altKey);
  if (event.defaultPrevented || isChord || isTyping(target)) return;
  if (event.key !== "?" && document.querySelector(":popover-open")) return;
  if (event.key === "Enter" && target.matches("a, button, summary")) return;
  const key = keyOf(event);
  const control = key && document.querySelector(key === "/" ? "[type=search]" : `[data-key~="${CSS.escape(key)}"]`);
  if (!control) return;
  event.preventDefault();
  if (key === "/") control.select();
  else if (!event.repeat) control.click();
});

localise(document);
if ("live" in byId("page").dataset) {
  setTimeout(keepFresh, EVERY_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
