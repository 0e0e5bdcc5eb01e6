// A mark belongs to one event, never to a card: the groups change whenever more is mined.
"use strict";
history.scrollRestoration = "manual";  // a reload outlines the first card, so that must be in view
const byId = id => document.getElementById(id);
const cards = [...document.querySelectorAll("article")];
const units = new Set(page.units);
const isMark = verdict => verdict === "real" || verdict === "false";

// ---- Storage. Each event has a key of its own, which is read when needed, so tabs share marks.

const KEY = /^lucc (?:2 )?([0-9a-f]{16}-\d+)$/;
const APART = "apart";  // in place of a verdict: unticked, so that its card's mark passes it by
const refused = new Map();  // what the browser would not keep
let unsaved = false;

function recall(id) {
  if (refused.has(id)) return refused.get(id);
  try {
    // The page of 0.3.0 kept a bare verdict under the second key.
    return JSON.parse(localStorage.getItem(`lucc 2 ${id}`)) ?? {verdict: localStorage.getItem(`lucc ${id}`)};
  } catch {
    return {};
  }
}

function store(id, entry) {
  try {
    // First, so that a full storage does not bring an earlier verdict back.
    for (const key of [`lucc ${id}`, `lucc 2 ${id}`]) localStorage.removeItem(key);
    if (entry.verdict) localStorage.setItem(`lucc 2 ${id}`, JSON.stringify(entry));
    refused.delete(id);
  } catch {
    refused.set(id, entry);
    byId("refused").hidden = false;
  }
  unsaved = refused.size > 0;
}

function storedIds() {
  const ids = new Set(refused.keys());
  try {
    for (const key of Object.keys(localStorage)) if (KEY.test(key)) ids.add(key.match(KEY)[1]);
  } catch {
    byId("refused").hidden = false;
  }
  return [...ids].sort();
}

// ---- Events. One is a card itself, or a tick box on it.

const boxesOf = card => [...card.querySelectorAll("input")];
const pictureOf = event => event.matches("input") ? event.nextElementSibling : event.querySelector(".close-up");
const idsOf = ({dataset}) => [dataset.event, ...page.former[dataset.event] ?? []];
const stateOf = event => idsOf(event).map(id => recall(id).verdict).find(Boolean) ?? "";
const verdictOf = event => [stateOf(event)].find(isMark) ?? "";
const events = cards.flatMap(card => [card, ...boxesOf(card)]);
const shownIds = new Set(events.flatMap(idsOf));

function setState(event, verdict) {
  const [id, ...former] = idsOf(event);
  for (const other of former) store(other, {});
  store(id, {verdict, source: event.dataset.source, folder: review.folder, written: page.written});
}

function inView(event) {
  const picture = pictureOf(event), box = picture.getBoundingClientRect();
  const top = document.querySelector("header").getBoundingClientRect().bottom;
  const {clientWidth, clientHeight} = document.documentElement;
  const down = Math.min(box.bottom, clientHeight) - Math.max(box.top, top);
  const across = Math.min(box.right, clientWidth) - Math.max(box.left, 0);
  // The object fills the middle half of its close-up.
  return picture.naturalWidth > 0 && down >= 0.75 * Math.min(box.height, clientHeight - top)
    && across >= 0.75 * box.width;
}

// Those made on this folder's other pages. All local files may share one storage.
function marksElsewhere() {
  return storedIds().filter(id => !shownIds.has(id)).flatMap(id => {
    const {verdict, source, folder, written} = recall(id);
    const ours = units.has(id.split("-")[0]) || (folder === review.folder && written > page.written);
    return ours && isMark(verdict) ? [{event: id, source, verdict}] : [];
  });
}

// ---- Showing.

function showCard(card) {
  const verdict = card.dataset.verdict = card.querySelector(".verdict").textContent = verdictOf(card);
  for (const button of card.querySelectorAll("button:not([value=''])")) {
    button.setAttribute("aria-pressed", button.value === verdict);
  }
  for (const box of boxesOf(card)) {
    box.checked = stateOf(box) === verdict;
    box.parentElement.querySelector("span").textContent = verdictOf(box);
  }
}

function show(some = cards) {
  some.forEach(showCard);
  byId("count").textContent = `${cards.filter(card => card.dataset.verdict).length} of ${cards.length} marked`;
  const others = marksElsewhere();
  byId("elsewhere").hidden = !others.length;
  byId("elsewhere-count").textContent = others.length;
  byId("elsewhere").querySelector("ul").replaceChildren(...others.map(({event, source, verdict}) => {
    const item = document.createElement("li"), button = document.createElement("button");
    button.textContent = "Unmark";
    button.addEventListener("click", () => { store(event, {}); show([]); });
    item.append(button, ` ${verdict}: ${event} ${source ?? ""}`);
    return item;
  }));
}

// ---- Acting.

let current = 0;
let undoable = [];  // the marks made since the outline was last moved by hand

function select(place, scroll = true) {
  const card = cards[Math.min(Math.max(place, 0), cards.length - 1)];
  cards[current].classList.remove("current");
  current = cards.indexOf(card);
  card.classList.add("current");
  if (!scroll) return;
  document.documentElement.style.scrollPaddingTop = `${document.querySelector("header").offsetHeight}px`;
  card.scrollIntoView({block: "nearest"});
  if (!inView(card)) pictureOf(card).scrollIntoView({block: "nearest"});  // in a small window
}

function mark(card, verdict) {
  const before = stateOf(card), changes = [];
  for (const event of [card, ...boxesOf(card).filter(box => stateOf(box) === verdictOf(card))]) {
    const from = stateOf(event), seen = event === card || from === verdict || inView(event);
    changes.push({event, from: before === verdict ? "" : from, to: seen ? verdict : ""});
  }
  for (const {event, to} of changes) setState(event, to);
  undoable = verdict ? [...undoable, {card, changes}] : [];
  show([card]);
}

function undo() {
  if (!undoable.length) return mark(cards[current], "");
  const {card, changes} = undoable.pop();
  for (const {event, from, to} of changes) {
    if (stateOf(event) === to) setState(event, from);  // unless another tab has judged it since
  }
  show([card]);
  select(cards.indexOf(card));
}

function move(place, scroll = true) {
  undoable = [];
  select(place, scroll);
}

function save() {
  const shown = events.map(one => ({event: one.dataset.event, source: one.dataset.source, verdict: verdictOf(one)}));
  const marks = [...shown.filter(one => one.verdict), ...marksElsewhere()];
  const file = new Blob([JSON.stringify({...review, marks}, null, 1)], {type: "application/json"});
  const link = Object.assign(document.createElement("a"), {download: "review.json"});
  link.href = URL.createObjectURL(file);
  link.click();
  unsaved = false;
}

// Once the outlined card is scrolled away, a key only brings the outline to what is on screen.
function onOutlined(action) {
  if (!cards.length) return;
  if (inView(cards[current])) return action();
  const place = cards.findIndex(inView), middle = document.documentElement.clientHeight / 2;
  move(place >= 0 ? place : cards.findLastIndex(card => card.getBoundingClientRect().top < middle));
}

const judge = verdict => { mark(cards[current], verdict); select(current + 1); };
const steps = new Map([["j", 1], ["arrowdown", 1], ["k", -1], ["arrowup", -1]]);
const actions = new Map([
  ["r", () => onOutlined(() => judge("real"))], ["f", () => onOutlined(() => judge("false"))],
  ["u", () => onOutlined(undo)], ["s", save],
]);
document.addEventListener("keydown", press => {
  const key = press.key.toLowerCase();
  // Space and Enter press what has the focus, which stays where the last click was.
  const card = press.target.closest?.("article");
  if (card && key !== "tab" && !inView(press.target.matches("input") ? press.target : card)) press.target.blur();
  if (press.ctrlKey || press.metaKey || press.altKey || !(steps.has(key) || actions.has(key))) return;
  press.preventDefault();
  if (steps.has(key)) onOutlined(() => move(current + steps.get(key)));
  else if (!press.repeat) actions.get(key)();
});
document.addEventListener("click", click => {  // a double click is one click
  if (click.detail > 1 && click.target.closest("button, label")) {
    click.preventDefault();
    click.stopPropagation();
  }
}, true);
cards.forEach((card, place) => {
  card.addEventListener("click", ({target}) => {
    move(place, false);
    if (target.matches("button")) mark(card, target.value);
  });
  card.addEventListener("change", ({target}) => {
    setState(target, target.checked ? verdictOf(card) : APART);
    show([card]);
  });
});
byId("save").addEventListener("click", save);
for (const name of ["storage", "pageshow"]) addEventListener(name, () => show());
addEventListener("beforeunload", leaving => { if (unsaved) leaving.preventDefault(); });
show();
if (cards.length) select(0, false);
