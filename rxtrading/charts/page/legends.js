// The values of one bar, in words.

/** The entries of the legend above each panel, as [text, colour]. */
function legendsOf(view, row) {
  const {data, panels} = view, {faint, rising, falling} = colours;
  const legends = panels.map((panel, at) => {
    const write = panel.shares ? percent : panel.money ? money : rounded, entries = [];
    if (!at) entries.push([moment(data.times[row])]);
    if (!at && data.open)
      for (const name of ["open", "high", "low", "close"]) entries.push([`${name} ${figure(data[name][row])}`, faint]);
    if (panel.volume) entries.push([`volume ${figure(data.volume[row])}`, faint]);
    panel.lines.forEach(([name, colour], place) => entries.push([`${name} ${write(data.lines[at][place][row])}`, colour]));
    if (panel.money && view.scale(data.lines[at]).type === "log") entries.push(["logarithmic scale", faint]);
    return entries;
  });
  if (!data.open) return legends;
  const [entries] = legends;
  panels[0].levels.forEach(([name, colour], place) => entries.push([`━ ${name} ${rounded(data.levels[place][row])}`, colour]));
  for (const {buys, price, note} of view.marksOf(row, row + 1)) {
    const details = (Number.isNaN(price) ? "" : ` at ${figure(price)}`) + (note ? ` (${note})` : "");
    entries.push([(buys ? "▲ Buy" : "▼ Sell") + details, buys ? rising : falling]);
  }
  if (view.step > 1) entries.push([`${figure(view.step)} bars to a candle`, faint]);
  if (view.unmarked) entries.push([`zoom in to see ${figure(view.unmarked)} marks`, faint]);
  if (view.unlabelled) entries.push(["zoom in to see the exits' reasons", faint]);
  return legends;
}
