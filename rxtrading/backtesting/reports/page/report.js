// The equity, each symbol's part in it, and the trades, a page at a time. Rows lead to candles.

const results = embedded("results"), PAGE = 25;
const AT_EACH_END = 10;  // of many symbols, so many of the best and of the worst are listed

const nameAt = place => chooser.options[place].textContent;
const tone = amount => amount < 0 ? "loss" : "gain";

/** A new row that acts when it is clicked, or on Enter. Up and Down go to its neighbours. */
function linkedRow(body, onclick) {
  const onkeydown = event => {
    const rows = [...body.querySelectorAll("[tabindex]")], step = {ArrowUp: -1, ArrowDown: 1}[event.key];
    if (event.key === "Enter") onclick();
    else if (step) rows[rows.indexOf(event.target) + step]?.focus();
    else return;
    event.preventDefault();
  };
  return element(body, "tr", {onclick, onkeydown, tabIndex: 0});
}

/** Go to a symbol's candles. The focus goes along, since its row is left far behind. */
function goToSymbol(place) {
  chooser.selectedIndex = place;
  chooser.dispatchEvent(new Event("change"));
  candles.box.focus({preventScroll: true});
  chooser.scrollIntoView();
}

async function showEquity() {
  const [times, equity, yardstick, drawdown, gross, net] = await unpack(results.curves);
  const view = new View(document.getElementById("equity"), [
    {height: 280, money: true, lines: [[results.yardstick, "#9ca3af"], ["equity", "#2563c9"]]},
    {height: 100, shares: true, filled: true, lines: [["drawdown", colours.falling]]},
    {height: 120, shares: true, filled: true, lines: [["gross exposure", "#e69500"], ["net exposure", "#4b5563"]]},
  ]);
  await view.show({times, lines: [[yardstick, equity], [drawdown], [gross, net]]});
}

async function showParts() {
  const [trades, costs, pnl] = await unpack(results.symbols);
  const table = document.getElementById("parts"), every = document.getElementById("every");
  const ranked = [...pnl.keys()].sort((a, b) => pnl[b] - pnl[a]);
  const sum = (column, places) => places.reduce((total, place) => total + column[place], 0);
  const low = Math.min(pnl[ranked.at(-1)], 0), range = Math.max(pnl[ranked[0]], 0) - low || 1;

  function fill(row, name, places) {
    const amount = sum(pnl, places), className = tone(amount);
    element(row, "td", {textContent: name});
    const cell = element(row, "td", {className});
    const [left, width] = [Math.min(amount, 0) - low, Math.abs(amount)].map(each => 100 * each / range);
    if (places.length === 1) element(cell, "div", {style: `margin-left: ${left}%; width: ${width}%`});
    element(row, "td", {textContent: money(amount), className});
    for (const textContent of [percent(amount / results.capital), money(sum(costs, places)), figure(sum(trades, places))])
      element(row, "td", {textContent});
  }

  function list() {
    const body = table.tBodies[0], isCut = !every.parentNode.hidden && !every.checked;
    const one = place => fill(linkedRow(body, () => goToSymbol(place)), nameAt(place), [place]);
    body.replaceChildren();
    if (!isCut) return ranked.forEach(one);
    const others = ranked.slice(AT_EACH_END, -AT_EACH_END);
    ranked.slice(0, AT_EACH_END).forEach(one);
    fill(element(body, "tr", {className: "faint"}), `${figure(others.length)} others`, others);
    ranked.slice(-AT_EACH_END).forEach(one);
  }

  const [gained, lost] = [1, -1].map(sign => ranked.filter(place => sign * pnl[place] > 0));
  document.getElementById("split").textContent =
    `${figure(gained.length)} gained ${money(sum(pnl, gained))}, and ${figure(lost.length)} lost ${money(Math.abs(sum(pnl, lost)))}`;
  fill(element(table.tFoot, "tr"), `all ${figure(ranked.length)}`, ranked);
  every.parentNode.hidden = ranked.length <= 2 * AT_EACH_END + 1;
  every.onchange = list;
  list();
}

async function showTrades() {
  const [place, reason, isOpen, firstBar, lastBar, start, end, entry, exit, units, costs, pnl] =
    await unpack(results.trades);
  const [order, only, count, back, forth] =
    ["order", "only", "count", "back", "forth"].map(id => document.getElementById(id));
  const body = document.querySelector("#trades tbody");
  let trades, first, chosen;

  /** The list is short and stands just above the candles, so the row stays in sight with them. */
  function pick(trade) {
    chosen = trade;
    markChosen();
    document.getElementById("listed").scrollIntoView();
    showSymbol(place[trade], [firstBar[trade], lastBar[trade]]);
  }

  function markChosen() {
    [...body.rows].forEach((row, at) => row.ariaCurrent = trades[first + at] === chosen ? "true" : null);
  }

  function turnTo(row) {
    const shown = trades.slice(first = row, row + PAGE);
    body.replaceChildren();
    for (const trade of shown) {
      const line = linkedRow(body, () => pick(trade));
      for (const textContent of [
        nameAt(place[trade]), units[trade] > 0 ? "long" : "short", isOpen[trade] ? "open" : "closed",
        results.reasons[reason[trade]] ?? "–", moment(start[trade]), moment(end[trade]),
        ...[entry, exit, units].map(column => figure(column[trade])), money(costs[trade]),
      ]) element(line, "td", {textContent});
      element(line, "td", {textContent: money(pnl[trade]), className: tone(pnl[trade])});
    }
    markChosen();
    body.closest("div").scrollTop = 0;
    const open = trades.filter(trade => isOpen[trade]).length;
    count.textContent = !trades.length ? "no trades"
      : `${figure(row + 1)} to ${figure(row + shown.length)} of ${figure(trades.length)}` + (open ? `, ${figure(open)} still open` : "");
    back.disabled = !row;
    forth.disabled = row + PAGE >= trades.length;
  }

  function choose() {
    const [key, way] = [[start, -1], [start, 1], [pnl, -1], [pnl, 1]][order.selectedIndex];
    trades = [...place.keys()].filter(trade => !only.checked || place[trade] === chooser.selectedIndex);
    trades.sort((a, b) => way * (key[a] - key[b]));
    turnTo(0);
  }

  order.onchange = only.onchange = choose;
  chooser?.addEventListener("change", () => {
    chosen = undefined;
    if (only.checked) choose(); else markChosen();
  });
  back.onclick = () => turnTo(first - PAGE);
  forth.onclick = () => turnTo(first + PAGE);
  choose();
}

onceShown(() => {
  if (chooser) showEquity();
  if (chooser?.length > 1) showParts();
  showTrades();
});
