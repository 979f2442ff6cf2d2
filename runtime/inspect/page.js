"use strict";
const [source, stage, code] = ["source", "stage", "code"].map((id) => document.getElementById(id));
const files = source.querySelector("select");
const buttons = [...document.querySelectorAll("nav button")];
// A file's number and a line's, as in the rows' data-at.
let chosen = "";

function fill(pane, number) {
  const rows = pane.querySelectorAll("template")[number]?.content.cloneNode(true);
  pane.querySelector(".rows").replaceChildren(rows ?? "");
}

function light(pane, scrolls) {
  const rows = pane.querySelector(".rows");
  for (const row of rows.children) row.classList.toggle("lit", row.dataset.at === chosen);
  const first = rows.querySelector(".lit");
  if (scrolls && first) rows.scrollTop = first.offsetTop - rows.clientHeight / 3;
}

function showStage(button) {
  for (const other of buttons) other.removeAttribute("aria-current");
  button.setAttribute("aria-current", "true");
  stage.querySelector("h2").textContent = button.firstChild.textContent;
  fill(stage, button.dataset.rows);
  light(stage, true);
}

function choose(at, from) {
  chosen = at;
  const file = Number.parseInt(at, 10);
  if (file !== files.selectedIndex) fill(source, (files.selectedIndex = file));
  for (const pane of [source, stage, code]) light(pane, pane !== from);
}

for (const pane of [source, stage, code]) {
  const pick = ({ target }) => target.dataset.at && choose(target.dataset.at, pane);
  pane.addEventListener("click", pick);
  pane.addEventListener("keydown", (event) => event.key === "Enter" && pick(event));
}
for (const button of buttons) button.addEventListener("click", () => showStage(button));
files.addEventListener("change", () => {
  fill(source, files.selectedIndex);
  light(source, true);
});

fill(source, 0);
showStage(buttons[0]);
// The kernel's own row names its first line.
const start = stage.querySelector(".rows [data-at]");
if (start) choose(start.dataset.at, null);
