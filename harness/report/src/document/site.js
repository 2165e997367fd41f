// Shows a point's figures on hover or tap, and copies tables. All text is set as text, never as markup.
"use strict";

// How far from a point the pointer may be, in the screen's pixels.
const REACH = 24;

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// The point nearest to the pointer, in pixels from the picture's corner.
function nearest(image, event) {
  const source = image.parentElement.querySelector("source");
  const drawing = matchMedia(source.media).matches ? source : image;
  const box = image.getBoundingClientRect();
  const scale = box.width / Number(drawing.getAttribute("width"));
  let best = { distance: REACH };
  for (const point of JSON.parse(drawing.dataset.points)) {
    const x = point.x * scale;
    const y = point.y * scale;
    const across = Math.abs(box.left + x - event.clientX) - (point.reach ?? 0) * scale;
    const distance = Math.hypot(Math.max(0, across), box.top + y - event.clientY);
    if (distance < best.distance) best = { distance, x, y, text: point.text };
  }
  return best.text === undefined ? null : best;
}

function watchPointer() {
  const ring = element("div", "ring");
  const tip = element("div", "tip");
  tip.role = "tooltip";
  const show = (event) => {
    const point = event.target.matches("figure img") && nearest(event.target, event);
    if (!point) {
      ring.remove();
      tip.remove();
      return;
    }
    const figure = event.target.closest("figure");
    tip.textContent = point.text;
    figure.append(ring, tip);
    const left = Math.min(point.x - tip.offsetWidth / 2, figure.offsetWidth - tip.offsetWidth);
    const above = point.y - tip.offsetHeight - 14;
    ring.style.cssText = `left: ${point.x}px; top: ${point.y}px`;
    tip.style.cssText = `left: ${Math.max(0, left)}px; top: ${above < 0 ? point.y + 14 : above}px`;
  };
  document.addEventListener("pointermove", show);
  document.addEventListener("pointerdown", show);
}

// Each row's cells, and each cell's lines.
function cells(table) {
  const lines = (cell) => [...cell.childNodes].filter((node) => node.nodeName !== "BR");
  return [...table.rows].map((row) => [...row.cells].map((cell) => lines(cell).map((node) => node.textContent)));
}

function markdown(table) {
  const escaped = (text) => text.replace(/[\\`*[\]|<>&#~$]|(?<![a-z\d])_|_(?![a-z\d])/gi, "\\$&");
  const rows = cells(table).map((row) => row.map((lines) => lines.map(escaped).join("<br>")));
  rows.splice(1, 0, [...table.rows[0].cells].map((cell) => (cell.className === "text" ? "---" : "--:")));
  return rows.map((row) => `| ${row.join(" | ")} |\n`).join("");
}

function csv(table) {
  // A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
  const guarded = (text) => (/^\s*[=+\-@]/.test(text) ? `'${text}` : text);
  const quoted = (text) => (/[",]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const row = (each) => each.map((lines) => quoted(guarded(lines.join("; ")))).join(",");
  return cells(table).map((each) => `${row(each)}\n`).join("");
}

async function copy(text, outcome) {
  try {
    await navigator.clipboard.writeText(text);
    outcome.replaceChildren("Copied.");
  } catch {
    // A page that is served without TLS has no clipboard.
    const box = element("textarea", "", text);
    outcome.replaceChildren("Copy it from here:", box);
    box.select();
  }
}

function addCopyButtons(table) {
  const bar = element("div", "copy");
  const outcome = element("span", "");
  outcome.role = "status";
  for (const [name, write] of [["Markdown", markdown], ["CSV", csv]]) {
    const button = element("button", "", `Copy as ${name}`);
    button.addEventListener("click", () => copy(write(table), outcome));
    bar.append(button);
  }
  bar.append(outcome);
  table.parentElement.after(bar);
}

watchPointer();
document.querySelectorAll("table").forEach(addCopyButtons);
document.querySelector("main").addEventListener("click", () => {
  document.querySelector("nav details[open]")?.removeAttribute("open");
});
