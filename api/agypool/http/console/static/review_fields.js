// Moves through a row's values and edits them. One cell is current, and the source shows where its value stands.

import { byId, isTyping, keyOf } from "./console.js";
import { pointAt } from "./review_source.js";

const LINES = "tr.line, .field:not(.list) .cell";

const all = (selector, root = byId("fields")) => [...(root?.querySelectorAll(selector) ?? [])];
const inputOf = (cell) => cell.querySelector("input, textarea");
const current = () => document.querySelector(".cell.current");

export const hasChanges = () => Boolean(document.querySelector(".field[data-changed], .cell[data-changed]"));

export function openFields() {
  const cells = all(".cell");
  const refused = document.querySelector(".field.refused .cell");
  const opening = cells.find((cell) => cell.dataset.path === byId("fields").dataset.opening);
  (refused ?? opening ?? byId("review")).focus({ preventScroll: true });
  if (refused || opening) select(refused ?? opening);
  if (refused) edit(refused);
}

function select(cell) {
  if (cell === current()) return;
  current()?.classList.remove("current");
  cell.classList.add("current");
  // A field's reason stands below it, and should be in view too.
  const around = cell.closest("tr")?.nextElementSibling ?? cell.closest(".field:not(.list)");
  for (const element of [around, cell]) element?.scrollIntoView({ block: "nearest" });
  pointAt(cell.dataset.mark);
}

function edit(cell) {
  const input = inputOf(cell);
  input.focus();
  if (!("lines" in input.dataset)) input.select();
}

function setValue(cell, value) {
  inputOf(cell).value = value;
  inputOf(cell).dispatchEvent(new Event("input", { bubbles: true }));
}

function moveDown(cell, step) {
  const [lines, own] = [all(LINES), cell.closest(LINES)];
  const next = lines[lines.indexOf(own) + step];
  const column = next?.parentNode === own.parentNode ? all(".cell", own).indexOf(cell) : 0;
  if (next) (all(".cell", next)[column] ?? next).focus({ preventScroll: true });
}

function moveAcross(cell, step) {
  const cells = all(".cell", cell.closest("tr"));
  cells[cells.indexOf(cell) + step]?.focus({ preventScroll: true });
}

function nextDoubted(cell) {
  const doubted = all(".cell.doubted");
  const later = doubted.find((other) => cell.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_FOLLOWING);
  (later ?? doubted[0])?.focus({ preventScroll: true });
}

// Each list ends in an empty line, which serves as the pattern for a new one.
function addLine(after) {
  const line = after.parentNode.lastElementChild.cloneNode(true);
  for (const cell of all(".cell", line)) {
    for (const name of Object.keys(cell.dataset)) delete cell.dataset[name];
    cell.className = "cell";
    inputOf(cell).value = "";
  }
  after.after(line);
  return line;
}

function remove(cell) {
  const line = cell.closest("tr");
  if (!line) return setValue(cell, "");
  if (!line.nextElementSibling) return;
  line.closest(".field").dataset.changed = "";
  moveDown(cell, 1);
  line.remove();
}

const MOVES = {
  ArrowDown: (cell) => moveDown(cell, 1),
  ArrowUp: (cell) => moveDown(cell, -1),
  ArrowRight: (cell) => moveAcross(cell, 1),
  ArrowLeft: (cell) => moveAcross(cell, -1),
  j: (cell) => moveDown(cell, 1),
  k: (cell) => moveDown(cell, -1),
};
const COMMANDS = {
  d: nextDoubted,
  e: edit,
  F2: edit,
  i: (cell) => cell.closest("tr") && edit(addLine(cell.closest("tr")).querySelector(".cell")),
  x: remove,
  Delete: remove,
  Escape: (cell) => setValue(cell, cell.dataset.stored ?? inputOf(cell).defaultValue),
};
const WHILE_TYPING = { Escape: (cell) => cell.focus(), ArrowDown: MOVES.ArrowDown, ArrowUp: MOVES.ArrowUp };

// The key that opened an input must not type into it while it is held down.
let held = null;

function commandFor(event, key) {
  const { target } = event;
  if (!isTyping(target)) return MOVES[key] ?? COMMANDS[key];
  // In a text the arrows move the caret, and in a choice they open its list.
  const hasOwnArrows = target.matches("textarea, [list]") && key !== "Escape";
  return target.closest(".cell") && !hasOwnArrows ? WHILE_TYPING[key] : null;
}

document.addEventListener("keydown", (event) => {
  const [cell, key] = [current(), keyOf(event)];
  if (event.repeat && held === key) return event.preventDefault();
  held = null;
  if (!cell || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (document.querySelector(":popover-open")) return;
  const command = commandFor(event, key);
  if (command) {
    event.preventDefault();
    held = key in MOVES ? null : key;
    command(cell);
  } else if (/^[-\d\p{Lu}]$/u.test(event.key) && !isTyping(event.target) && !inputOf(cell).matches("[data-lines]")) {
    edit(cell); // The character then replaces the value, as in a spreadsheet.
  }
});

document.addEventListener("focusin", ({ target }) => {
  const cell = target.closest(".cell");
  if (cell) select(cell);
});

document.addEventListener("input", ({ target }) => {
  const line = target.closest("#fields tr");
  target.closest(".cell")?.toggleAttribute("data-changed", target.value !== target.defaultValue);
  if (line && !line.nextElementSibling && target.value) addLine(line);
});

document.addEventListener("click", (event) => {
  const { target } = event;
  const [mark] = target.closest("[data-marks]")?.dataset.marks.split(" ") ?? [];
  if (mark) document.querySelector(`.cell[data-mark="${mark}"]`)?.focus();
  if (target.matches(".remove")) remove(target.closest("tr").querySelector(".cell"));
  if (target.matches(".quote a")) {
    event.preventDefault();
    const cell = target.closest(".field").querySelector(".cell");
    cell.focus();
    pointAt(cell.dataset.mark);
  }
});
