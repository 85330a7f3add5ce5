// The candles of one symbol at a time. A symbol's bars are unpacked when it is chosen.

const chooser = document.getElementById("symbol");
const candles = chooser && new View(document.getElementById("candles"), embedded("layout").panels);
const AT_FIRST = 300;

/** Show the symbol at this place in the list: its latest bars, or those around a span of time. */
async function showSymbol(place, span) {
  chooser.selectedIndex = place;
  const series = embedded(`series-${place}`);
  const [times, open, high, low, close, ...rest] = await unpack(series.data);
  const [rows, sides, prices, notes] = await unpack(series.marks);
  if (chooser.selectedIndex !== place) return;  // another was chosen meanwhile
  const volume = candles.panels[1]?.volume && rest.shift();
  const lines = candles.panels.map(panel => rest.splice(0, panel.lines.length));
  let range = [times.length - AT_FIRST, times.length];
  if (span) {
    const [first, last] = span.map(time => rowAt(times, time)), room = 30 + (last - first) / 4;
    range = [first - room, last + room];
  }
  const marks = {rows, sides, prices, notes};
  await candles.show({times, open, high, low, close, volume, lines, levels: rest, marks}, ...range);
  const advice = span?.[0] < times[0] ? "That trade began before them" : "Drag to zoom";
  document.getElementById("caption").textContent = `${series.caption}. ${advice}.`;
}

if (chooser) {
  chooser.onchange = () => showSymbol(chooser.selectedIndex);
  chooser.onchange();
}
