// The equity, and the list of trades, a page at a time. A trade leads to its candles.

const results = embedded("results"), PAGE = 25;

async function showEquity() {
  const [times, equity, held, drawdown] = await unpack(results.equity);
  const view = new View(document.getElementById("equity"), [
    {height: 280, money: true, lines: [["buy and hold", "#9ca3af"], ["equity", "#2563c9"]]},
    {height: 100, shares: true, lines: [["drawdown", colours.falling]]},
  ]);
  await view.show({times, lines: [[held, equity], [drawdown]]});
}

async function showTrades() {
  const [place, isOpen, start, end, entry, exit, units, costs, pnl] = await unpack(results.trades);
  const [order, only, count, back, forth] =
    ["order", "only", "count", "back", "forth"].map(id => document.getElementById(id));
  const body = document.querySelector("#trades tbody");
  let trades, first;

  function turnTo(row) {
    const shown = trades.slice(first = row, row + PAGE);
    body.replaceChildren();
    for (const trade of shown) {
      const onclick = () => {
        showSymbol(place[trade], [start[trade], end[trade]]);
        chooser.scrollIntoView({behavior: "smooth"});
      };
      const onkeydown = event => void (event.key === "Enter" && onclick());
      const line = element(body, "tr", {onclick, onkeydown, tabIndex: 0});
      for (const textContent of [
        chooser.options[place[trade]].textContent, units[trade] > 0 ? "long" : "short",
        isOpen[trade] ? "open" : "closed", moment(start[trade]), moment(end[trade]),
        ...[entry, exit, units].map(column => figure(column[trade])), money(costs[trade]),
      ]) element(line, "td", {textContent});
      element(line, "td", {textContent: money(pnl[trade]), className: pnl[trade] < 0 ? "loss" : "gain"});
    }
    count.textContent = trades.length
      ? `${figure(row + 1)} to ${figure(row + shown.length)} of ${figure(trades.length)}` : "no trades";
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
  chooser?.addEventListener("change", () => only.checked && choose());
  back.onclick = () => turnTo(first - PAGE);
  forth.onclick = () => turnTo(first + PAGE);
  choose();
}

if (chooser) showEquity();
showTrades();
