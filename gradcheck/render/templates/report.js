"use strict";
const $ = (id) => document.getElementById(id);
const body = $("roll").tBodies[0];
const filters = [...document.querySelectorAll("[data-filter]")];
const collator = new Intl.Collator(undefined, { numeric: true });
const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const texts = new Map([...body.rows].map((r) => [r, fold(`${r.textContent} ${r.dataset.text}`)]));
const visible = () => [...body.rows].filter((row) => !row.hidden);
let tag = null;
let selected = null;

function select(row) {
  selected?.removeAttribute("aria-current");
  selected = row;
  row?.setAttribute("aria-current", "true");
  $("detail").innerHTML = row ? $(`card-${row.id}`).text : "";
  $("detail").scrollTop = 0;
  for (const line of $("detail").querySelectorAll("details pre:has(mark)")) {
    line.scrollTop = line.querySelector("mark").parentElement.offsetTop - line.clientHeight / 2;
  }
}

function choose(row) {
  select(row);
  row.focus();
  history.replaceState(null, "", `#${row.id}`);
}

function filter() {
  const terms = fold($("search").value).split(/\s+/);
  for (const [row, text] of texts) {
    const tagged = !tag || row.dataset.tags.split(" ").includes(tag);
    row.hidden = !(tagged && terms.every((term) => text.includes(term)));
  }
  for (const button of filters) button.ariaPressed = button.dataset.filter === tag;
  const rows = visible();
  $("shown").value = `${rows.length} of ${texts.size}`;
  $("clear").hidden = rows.length === texts.size;
  if (!selected || selected.hidden) select(rows[0]);
}

function sort(head) {
  const sign = head.ariaSort === "ascending" ? -1 : 1;
  for (const other of head.parentElement.cells) other.ariaSort = null;
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  const cells = [...body.rows].map((row) => row.cells[head.cellIndex]);
  const keys = new Map(cells.map((cell) => [cell, cell.textContent.trim()]));
  cells.sort((a, b) => {
    if (a.dataset.number) return sign * (a.dataset.number - b.dataset.number);
    const [x, y] = [keys.get(a), keys.get(b)];
    return !x - !y || sign * collator.compare(x, y); // blanks go last either way
  });
  body.append(...cells.map((cell) => cell.parentElement));
}

$("search").addEventListener("input", filter);
$("clear").addEventListener("click", () => {
  tag = null;
  $("search").value = "";
  filter();
});
for (const button of filters) {
  button.addEventListener("click", () => {
    tag = tag === button.dataset.filter ? null : button.dataset.filter;
    filter();
  });
}
for (const head of $("roll").tHead.rows[0].cells) head.addEventListener("click", () => sort(head));
body.addEventListener("click", (event) => choose(event.target.closest("tr")));
body.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
  const rows = visible();
  const row = rows[rows.indexOf(event.target) + step];
  if (row) {
    event.preventDefault();
    choose(row);
  }
});

const rows = [...body.rows];
select(rows.find((r) => `#${r.id}` === location.hash) ?? body.querySelector("[data-tags^=fail]"));
filter();
