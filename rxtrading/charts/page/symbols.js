// The candles of one symbol at a time. A symbol's bars are unpacked when it is chosen.

const chooser = document.getElementById("symbol");
const candles = chooser && new View(document.getElementById("candles"), embedded("layout").panels);
const AT_FIRST = 300;
let latestRequest = 0;

/**
 * Show the symbol at this place in the list: its latest bars, or those around a trade.
 * A trade is given as its first and last bar, counted from the end.
 */
async function showSymbol(place, trade) {
  chooser.selectedIndex = place;
  const request = ++latestRequest, series = embedded(`series-${place}`);
  const [times, open, high, low, close, ...rest] = await unpack(series.data);
  const [rows, sides, prices, notes] = await unpack(series.marks);
  if (request !== latestRequest) return;
  const volume = candles.panels[1]?.volume && rest.shift();
  const lines = candles.panels.map(panel => rest.splice(0, panel.lines.length));
  const shaded = trade?.map(fromEnd => times.length - fromEnd);
  let range = [times.length - AT_FIRST, times.length];
  if (shaded) {
    const [first, last] = shaded, room = 30 + (last - first) / 4;
    range = [first - room, last + room];
  }
  const aboutTrade = !shaded ? "" : shaded[0] < 0 ? ". That trade began before them" : ". The trade is shaded";
  candles.onDraw = count => document.getElementById("caption").textContent =
    `${series.caption}, ${count < times.length ? figure(count) : "all"} in view${aboutTrade}`;
  const marks = {rows, sides, prices, notes};
  await candles.show({times, open, high, low, close, volume, lines, levels: rest, marks, shaded}, ...range);
}

/** After Back, a browser restores the controls only just before it shows the page. */
const onceShown = start => addEventListener("pageshow", start, {once: true});

if (chooser) onceShown(chooser.onchange = () => showSymbol(chooser.selectedIndex));
