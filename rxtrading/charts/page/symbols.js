// The candles of one symbol at a time. A symbol's bars are unpacked when it is chosen.

const chooser = document.getElementById("symbol");
const candles = chooser && new View(document.getElementById("candles"), embedded("layout").panels);
const AT_FIRST = 300;

/** Show the symbol at this place in the list: its latest bars, or those around a span of time. */
async function showSymbol(place, span) {
  chooser.selectedIndex = place;
  const series = embedded(`series-${place}`);
  const [times, sides, prices, open, high, low, close, ...rest] = await unpack(series.data);
  if (chooser.selectedIndex !== place) return;  // another was chosen meanwhile
  const volume = candles.panels[1]?.volume && rest.shift();
  const lines = candles.panels.map(panel => rest.splice(0, panel.lines.length));
  let range = [times.length - AT_FIRST, times.length];
  if (span) {
    const [first, last] = span.map(time => rowAt(times, time)), room = 30 + (last - first) / 4;
    range = [first - room, last + room];
  }
  await candles.show({times, sides, prices, open, high, low, close, volume, lines}, ...range);
  document.getElementById("caption").textContent = `${series.caption}. Drag to zoom.`;
}

if (chooser) {
  chooser.onchange = () => showSymbol(chooser.selectedIndex);
  showSymbol(0);
}
