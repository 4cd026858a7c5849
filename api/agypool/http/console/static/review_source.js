// Shows a row's source: it turns to the page of a value, zooms so that the value reads well, and marks it.

import { byId } from "./console.js";

const MARK_HEIGHT = 30;
const [LEAST_ZOOM, MOST_OWN_ZOOM, MOST_ZOOM] = [0.3, 2.5, 6];
const PICTURES_KEPT = 8;
// A label mostly stands to the left of its value, so most of the spare width goes there.
const MARK_AT = { x: 0.7, y: 0.42 };

const pictures = new Map();
// What a person has chosen holds for the next rows too.
let [chosenZoom, isWhole] = [1, false];
let [viewer, parts, page, marks, ownZoom] = [];

// The server forbids caching, so that no document stays on the disk. These elements are the cache.
export function fetchPicture(address, element = new Image()) {
  const kept = pictures.get(address);
  const picture = kept && (kept.naturalWidth || !kept.complete) ? kept : element;
  if (!picture.src) Object.assign(picture, { src: address, draggable: false });
  pictures.delete(address);
  pictures.set(address, picture);
  if (pictures.size > PICTURES_KEPT) pictures.delete(pictures.keys().next().value);
  return picture;
}

// Resolves once there is something to see. The server has already chosen the page.
export async function openSource() {
  viewer = document.querySelector(".viewer");
  parts = viewer?.dataset.parts && JSON.parse(viewer.dataset.parts);
  [marks, ownZoom] = [[], null];
  if (parts) await turnTo(Number(viewer.dataset.page));
}

function addressOf(number) {
  const part = parts.find(([first, last]) => first <= number && number <= last);
  return part && `/console/jobs/${part[2]}/pages/${number - part[0] + 1}`;
}

async function turnTo(number) {
  const [own, address] = [viewer, addressOf(number)];
  if (!address) return;
  page = number;
  const shown = own.querySelector(".sheet img");
  const picture = fetchPicture(address, shown.getAttribute("src") === address ? shown : undefined);
  picture.alt = `Page ${number} of the document`;
  if (picture !== shown) shown.replaceWith(picture);
  for (const rect of own.querySelectorAll("rect")) rect.classList.toggle("elsewhere", Number(rect.dataset.page) !== page);
  if (byId("sheet")) byId("sheet").textContent = page;
  byId("undrawn").hidden = true;
  await (picture.naturalWidth || picture.decode().catch(() => {}));
  if (own !== viewer || number !== page) return;
  byId("undrawn").hidden = Boolean(picture.naturalWidth);
  layOut();
}

export function pointAt(id) {
  if (!viewer) return;
  const isOpening = viewer.dataset.isOpen === undefined;
  viewer.dataset.isOpen = "";
  for (const mark of viewer.querySelectorAll(".current")) mark.classList.remove("current");
  marks = [...viewer.querySelectorAll(`[data-marks~="${id}"]`)];
  for (const mark of marks) mark.classList.add("current");
  const wanted = parts && marks.length && !isOpening ? Number(marks[0].dataset.page) : page;
  if (parts && wanted !== page) turnTo(wanted);
  else if (marks.length) layOut(!isOpening);
}

const shareOf = (rect, side) => rect[side].baseVal.valueInSpecifiedUnits / 100;
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

// An item is judged with the rest of its line, so the marks beside a mark should be in view too.
function lineOf(mark) {
  const middle = shareOf(mark, "y") + shareOf(mark, "height") / 2;
  const isLevel = (rect) => shareOf(rect, "y") < middle && middle < shareOf(rect, "y") + shareOf(rect, "height");
  const line = [...viewer.querySelectorAll("rect:not(.elsewhere)")].filter(isLevel);
  const rights = line.map((rect) => shareOf(rect, "x") + shareOf(rect, "width"));
  // A label's value may stand anywhere to its right.
  return [Math.min(...line.map((rect) => shareOf(rect, "x"))), mark.matches(".near") ? 1 : Math.max(...rights)];
}

// A row opens zoomed on its doubt, and keeps that zoom, so that the page does not jump from field to field.
function zoomFor(picture, [mark]) {
  const ratio = picture.naturalHeight / picture.naturalWidth;
  if (isWhole) return Math.min(viewer.clientHeight / ratio / viewer.clientWidth, 1);
  if (mark && (mark.matches(".doubted") || viewer.clientWidth < 600)) {
    const readable = MARK_HEIGHT / (shareOf(mark, "height") * ratio * viewer.clientWidth);
    const [left, right] = lineOf(mark);
    ownZoom ??= clamp(Math.min(readable, 0.8 / (right - left)), 1, MOST_OWN_ZOOM);
  }
  return (ownZoom ?? 1) * chosenZoom;
}

function layOut(mayStay = false) {
  const picture = viewer.querySelector(".sheet img");
  const shown = marks.filter((mark) => !mark.matches(".elsewhere"));
  if (picture && !picture.naturalWidth) return;
  if (picture) picture.parentNode.style.width = `${100 * zoomFor(picture, shown)}%`;
  viewer.parentNode.querySelector("[data-zoom=whole]")?.setAttribute("aria-pressed", isWhole);
  if (!shown.length) return viewer.scrollTo(0, 0);
  scrollTo(shown[0], mayStay);
  // A long text's blocks get their true height only once they are in view.
  if (!picture) requestAnimationFrame(() => requestAnimationFrame(() => shown[0].isConnected && scrollTo(shown[0], true)));
}

function scrollTo(mark, mayStay) {
  const [box, frame] = [mark.getBoundingClientRect(), viewer.getBoundingClientRect()];
  const { clientWidth: width, clientHeight: height } = viewer;
  const sheet = mark.closest(".sheet")?.getBoundingClientRect();
  const line = sheet && lineOf(mark).map((share) => sheet.left + share * sheet.width);
  const [left, right] = (line && line[1] - line[0] < width ? line : [box.left, box.right]).map((x) => x - frame.left);
  const top = box.top - frame.top;
  if (mayStay && left > 0 && right < width && top > height / 10 && top + box.height < height * 0.85) return;
  const x = left - Math.max(width - (right - left), 0) * MARK_AT.x;
  viewer.scrollBy(x, Math.min(top + box.height / 2 - height * MARK_AT.y, top - 8));
}

document.addEventListener("click", (event) => {
  const { turn, zoom } = event.target.dataset;
  if (turn) {
    event.preventDefault();
    turnTo(page + Number(turn));
  } else if (zoom) {
    if (zoom !== "whole" && !isWhole) chosenZoom = clamp(chosenZoom * zoom, LEAST_ZOOM, MOST_ZOOM);
    isWhole = zoom === "whole" && !isWhole;
    layOut();
  }
});

// A click on one of these leaves the focus with the fields, so that Enter still decides.
document.addEventListener("mousedown", (event) => event.target.matches(".controls > *") && event.preventDefault());

document.addEventListener("keydown", (event) => {
  const step = { PageDown: 1, PageUp: -1 }[event.key];
  if (!step || !viewer || event.ctrlKey || event.target.matches("[data-lines], select")) return;
  event.preventDefault();
  viewer.scrollBy(0, step * viewer.clientHeight * 0.8);
});
