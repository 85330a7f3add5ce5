// The outcome of a run: a table with its counts, or a message.

import { byId, element } from "./dom.js";
import { reworded } from "./service.js";

const ROW_NAMES = {
  findings: ["finding", "findings"],
  cleaned: ["cleaned record", "cleaned records"],
  earnings: ["End Of Day", "End Of Day records"],
  pattern: ["match", "matches"],
  alerts: ["alert", "alerts"],
  slices: ["sector slice", "sector slices"],
};

export function clear(title, hint = "") {
  byId("title").textContent = title;
  byId("counts").textContent = hint;
  for (const id of ["error", "download", "table"]) byId(id).hidden = true;
  for (const id of ["warnings", "table"]) byId(id).replaceChildren();
  URL.revokeObjectURL(byId("download").href);
}

export function showError(error) {
  clear("No result");
  Object.assign(byId("error"), { textContent: reworded(error.message), hidden: false });
}

function decimalsOf(numbers) {
  // The same for all, so that they line up. What was typed is exact; what was computed is rounded.
  const exactAt = (places) => numbers.every((it) => Math.abs(it.toFixed(places) - it) <= Math.abs(it) * 1e-15);
  const tiny = numbers.some((value) => value && Math.abs(value) < 0.1);
  return [0, 1, 2, 3, 4, 5, 6, 7, 8].find(exactAt) ?? (tiny ? 6 : 4);
}

function whyNoRatio({ price, earnings }, allRules) {
  if (earnings === null) return allRules ? "no 12 months of reports" : "no ticked rule fits";
  if (earnings <= 0) return earnings ? "a loss" : "earnings of 0";
  return price === null ? "no price" : "";
}

// A wide table wraps between these parts before it scrolls, and never inside a date.
const parts = (text) => text.split(/(?<=[_ ])|(?=T\d\d:)/).map((part) => element("span", {}, part));

function column(name, rows, what, allRules) {
  const numbers = rows.map((row) => row[name]).filter((value) => typeof value === "number");
  const decimals = decimalsOf(numbers);
  const className = numbers.length ? "number" : "";

  function cell(row) {
    const value = row[name];
    if (typeof value === "number") {
      const fixed = value.toFixed(decimals);
      return element("td", { className, title: value }, +fixed || !value ? fixed : value.toPrecision(3));
    }
    if (what === "earnings") {
      // With no earnings, the reason has the room of the empty cells on both sides.
      const colSpan = row.earnings === null ? 3 : 1;
      if (name === "pe") return element("td", { className: "reason", colSpan }, whyNoRatio(row, allRules));
      if (colSpan > 1 && ["earnings", "period_end"].includes(name)) return element("td", { hidden: true });
    }
    const text = String(value ?? "");
    return text.length > 60 ? element("td", { className: "prose" }, text) : element("td", {}, ...parts(text));
  }
  return { head: element("th", { className, scope: "col" }, ...parts(name)), cell };
}

export function showResult(result, what, fileName, allRules) {
  const number = (count) => count.toLocaleString("en");
  const listed = (counts) => Object.entries(counts).map(([kind, n]) => `${kind} ${number(n)}`).join(", ");
  const cut = result.total > result.rows.length;
  clear(
    result.counts.events
      ? `${number(result.total)} ${ROW_NAMES[what][result.total === 1 ? 0 : 1]} in ${fileName}`
      : `Nothing was read from ${fileName}`,
    `Counted: ${listed(result.counts)}. Dropped: ${listed(result.dropped) || "nothing"}.` +
      (listed(result.left_open) && ` Left open: ${listed(result.left_open)}.`) +
      (cut ? ` The first ${number(result.rows.length)} rows are shown; the download has all.` : ""),
  );
  byId("warnings").append(...result.warnings.map((warning) => element("li", {}, reworded(warning))));

  const shown = result.columns.filter((name) => name !== "pattern"); // the same in every row
  const columns = shown.map((name) => column(name, result.rows, what, allRules));
  const head = element("thead", {}, element("tr", {}, ...columns.map((each) => each.head)));
  const rows = result.rows.map((row) => element("tr", {}, ...columns.map((each) => each.cell(row))));
  byId("table").append(element("table", {}, head, element("tbody", {}, ...rows)));
  byId("table").hidden = !result.total;

  // The byte-order mark tells a spreadsheet that this is UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", result.csv], { type: "text/csv" }));
  const download = `${what === "findings" ? "dividends" : what}.csv`;
  Object.assign(byId("download"), { href, download, hidden: !result.counts.events });
}
