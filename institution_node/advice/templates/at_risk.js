"use strict";
// Learners' text reaches the page only as text nodes. Only the rows on show are ever built.

const MORE = 50;
const MARKS = "_.oO";
const $ = (selector, within = document) => within.querySelector(selector);
const { columns } = JSON.parse($("#rows").textContent);

// A row looks its cells up when asked. Copying them all would hold up a large page.
class Row {
  constructor(at) { this.at = at; }
}
for (const [name, column] of Object.entries(columns)) {
  Object.defineProperty(Row.prototype, name, { get() { return column.values[column.rows[this.at]]; } });
}
const rows = columns.learner.rows.map((_, at) => new Row(at));
const sections = [...document.querySelectorAll("section")];
const manyTutors = columns.tutor.values.length > 1;
const collator = new Intl.Collator(undefined, { numeric: true });
const dates = new Intl.DateTimeFormat("en-GB", {
  weekday: "short", day: "numeric", month: "short", timeZone: "UTC",
});
let reversed = false;

const nameOf = (row) => row.name ?? row.learner;
const rise = (row) => row.risk - (row.risk_week_ago ?? (row.change ? 0 : row.risk));
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const percent = (risk) => `${Math.min(99, Math.max(1, Math.round(100 * risk)))}%`;
const count = (number) => number.toLocaleString("en");
const ORDERS = {
  priority: (a, b) => (a.rank ? a.rank - b.rank : a.days_silent - b.days_silent),
  risk: (a, b) => b.risk - a.risk,
  rise: (a, b) => rise(b) - rise(a),
  last_active: (a, b) => collator.compare(a.last_active ?? "", b.last_active ?? ""),
  name: (a, b) => collator.compare(nameOf(a), nameOf(b)),
  course: (a, b) => collator.compare(a.course, b.course),
};

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function picture(days) {
  const svg = $("#bars").content.firstChild.cloneNode(true);
  const heights = [...days].map((mark) => 7 * MARKS.indexOf(mark));
  svg.firstChild.setAttribute("d", heights.map((height, day) => `M${4 * day + 2} 22v-${height}`).join(""));
  svg.ariaLabel = `Active on ${heights.filter(Boolean).length} of the last ${days.length} days`;
  return svg;
}

function contact(row) {
  const isAddress = /^[\w.+'-]+@[\w.-]+$/.test(row.contact);
  return isAddress ? element("a", { href: `mailto:${row.contact}` }, row.contact) : row.contact;
}

function reason(text) {
  const [fact, against] = text.split(/(?<=; )/);
  return element("li", {}, fact, against && element("span", {}, against));
}

function tableRow(row) {
  const cell = (...children) => element("td", {}, ...children);
  const small = (...children) => element("small", {}, ...children);
  const reasons = [row.reason_1, row.reason_2, row.reason_3].filter(Boolean);
  const was = row.risk_week_ago === null ? "" : `${percent(row.risk_week_ago)} a week ago`;
  return element(
    "tr", {},
    element(
      "th", { scope: "row" },
      row.rank && element("span", { className: "rank" }, `${count(row.rank)}.`),
      element("button", { className: "name", onclick: () => showLearner(row) }, nameOf(row)),
      small(row.contact ? contact(row) : row.name && row.learner),
    ),
    cell(row.course, manyTutors && small(row.tutor)),
    cell(
      element("span", { className: `band ${row.band}` }, `${row.band} ${percent(row.risk)}`),
      row.change && element("small", { className: "change" }, row.change),
      small(was),
    ),
    cell(row.last_active ? dates.format(new Date(row.last_active)) : "Not seen", picture(row.last_30_days)),
    cell(element("ul", {}, ...reasons.map(reason))),
    cell(row.suggested_action),
  );
}

function showLearner(row) {
  $("#who").textContent = nameOf(row);
  $("#details").replaceChildren(element(
    "span", {}, `Id: ${row.learner}`, row.tutor && ` · Tutor: ${row.tutor}`,
    row.contact && " · ", row.contact && contact(row),
  ));
  const own = rows.filter((other) => other.learner === row.learner);
  $("#learner tbody").replaceChildren(...own.map(tableRow));
  $("#learner").showModal();
}

function matching() {
  const words = folded($("#search").value).split(/\s+/).filter(Boolean);
  const course = $("#course").value;
  const changed = $("#changed").checked;
  const text = (row) =>
    (row.text ??= folded([row.name, row.learner, row.contact, row.tutor, row.course].join(" ")));
  const found = rows.filter((row) =>
    row.listed && (!course || row.course === course) && (!changed || row.change) &&
    words.every((word) => text(row).includes(word)));
  // This line is printed, so that a filtered list is not taken for the whole.
  const filters = [words.length && `“${$("#search").value}”`, course, changed && "new or worse"];
  const said = filters.filter(Boolean).join(", ");
  $("#found").textContent = said && `${count(found.length)} on this list for ${said}`;
  return found;
}

function draw() {
  const found = matching();
  const key = $("#sort").value;
  for (const section of sections) {
    const { status, shown, size } = section.dataset;
    const own = found.filter((row) => row.status === status).sort(ORDERS[key]);
    if (reversed) own.reverse();
    const visible = own.slice(0, shown);
    $("tbody", section).replaceChildren();
    for (const row of visible) $("tbody", section).append(tableRow(row));
    $(".count", section).textContent = `${count(visible.length)} of ${count(Number(size))}`;
    $(".more", section).hidden = visible.length === own.length;
    $("table", section).hidden = !own.length;
    $(".nobody", section).hidden = own.length > 0;
    section.hidden = !own.length && section !== sections[0];
  }
  const direction = reversed === (key === "risk") ? "ascending" : "descending";
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.parentNode.ariaSort = button.dataset.sort === key ? direction : null;
  }
}

function sortBy(key, reverse) {
  $("#sort").value = key;
  reversed = reverse;
  draw();
}

const courses = new Set(rows.filter((row) => row.listed).map((row) => row.course));
for (const course of [...courses].sort(collator.compare)) $("#course").add(new Option(course, course));
$("#search").oninput = $("#course").onchange = $("#changed").onchange = draw;
$("#sort").onchange = () => sortBy($("#sort").value, false);
for (const button of document.querySelectorAll("[data-sort]")) {
  const key = button.dataset.sort;
  button.onclick = () => sortBy(key, key === $("#sort").value && !reversed);
}
for (const section of sections) {
  $(".more", section).onclick = () => {
    const before = Number(section.dataset.shown);
    section.dataset.shown = before + MORE;
    draw();
    section.querySelectorAll(".name")[before].focus();
  };
}
$("#controls").hidden = false;
draw();
