// Panels over one axis of bars. plotly.js is given only what the range in view can show, so a
// million bars zoom as quickly as a thousand.

const {colours} = embedded("layout");
const LEFT = 28, RIGHT = 70, BOTTOM = 26, LEGEND = 23, GAP = 6, MOST_MARKS = 300, LABEL = 40;
const WIDE_RANGE = 10;  // a linear axis would flatten the low end of money that spans more
const HINT = "Point, tap or use the arrow keys for a bar's values. Drag to zoom, and double-click to see all.";

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

class View {
  /**
   * Each panel has a `height` and `lines` as [name, colour]. It may be of `volume`, `shares` or
   * `money`, and have its first line `filled` to 0. That of candles has `levels`, and the `notes`
   * of its marks.
   */
  constructor(section, panels) {
    this.panels = panels;
    this.box = element(section, "div", {className: "view", tabIndex: 0, role: "application", ariaLabel: HINT});
    this.plot = element(this.box, "div", {className: "plot"});
    this.cursor = element(this.box, "div", {className: "cursor", hidden: true});
    this.legends = panels.map((_, at) => element(this.box, "div", {className: "legend", ariaLive: at ? null : "polite"}));
    element(section, "p", {className: "hint faint", textContent: HINT});
    addButtons(this, section.querySelector("header"));
    followPointer(this);
    followKeys(this);
    // A phone also resizes the window when it scrolls, which changes only the height.
    addEventListener("resize", () => this.width !== this.room() && this.data && this.show(this.data, this.first, this.end));
  }

  room() {
    return this.box.clientWidth - LEFT - RIGHT;
  }

  /** `data` has `times` and `lines`, and may have candles, volumes, levels, marks and `shaded` bars. */
  show(data, first = 0, end = data.times.length) {
    this.data = data;
    this.legendHeights = this.panels.map(() => LEGEND);
    if (this.panels[0].notes?.length) this.legendHeights[0] += LEGEND - GAP;  // a line for fills
    return this.zoom(first, end);
  }

  /** Show the bars from `first` up to `end`, and point at `row`, if there is one. */
  async zoom(first, end, row) {
    const total = this.data.times.length, count = Math.min(Math.max(Math.round(end - first), 10), total);
    this.first = clamp(Math.round(first), 0, total - count);
    this.end = this.first + count;
    this.width = this.room();
    this.step = Math.ceil(count / Math.max(this.width / 3, 50));
    const spans = [];
    for (let from = this.first; from < this.end; from += this.step)
      spans.push([from, Math.min(from + this.step, this.end)]);
    const traces = [...this.candles(spans), ...this.lines(spans), ...this.levels(spans), ...this.marks()];
    this.writeLegends(row);
    await Plotly.react(this.plot, traces, this.layout(), {staticPlot: true});
    this.onDraw?.(count);
  }

  rowAtPixel(pixel) {
    const row = this.first + Math.floor((pixel - LEFT) / this.width * (this.end - this.first));
    return clamp(row, this.first, this.end - 1);
  }

  /** Show the values of this bar, or with none those of the last in view. */
  point(row) {
    if (this.writeLegends(row)) this.zoom(this.first, this.end, row);
  }

  /** Return whether a legend wrapped to more lines. None shrinks, or the panels would jump about. */
  writeLegends(row) {
    this.row = row;
    this.placeCursor(row, row);
    legendsOf(this, row ?? this.end - 1).forEach((entries, at) => {
      this.legends[at].replaceChildren();
      for (const [textContent, colour = "inherit"] of entries)
        element(this.legends[at], "span", {textContent, style: `color: ${colour}`});
    });
    const before = this.legendHeights;
    this.legendHeights = this.legends.map((legend, at) => Math.max(legend.offsetHeight + GAP, before[at]));
    this.height = 0;
    this.tops = this.panels.map((panel, at) => {
      this.legends[at].style.top = `${this.height + GAP / 2}px`;
      return (this.height += this.legendHeights[at] + panel.height) - panel.height;
    });
    return this.legendHeights.some((height, at) => height > before[at]);
  }

  placeCursor(first, last) {
    const perBar = this.width / (this.end - this.first);
    this.cursor.hidden = first === undefined;
    this.cursor.style.left = `${LEFT + (first - this.first + 0.5) * perBar}px`;
    this.cursor.style.width = `${(last - first) * perBar}px`;
  }

  candles(spans) {
    const {open, high, low, close, volume} = this.data;
    if (!open) return [];
    const x = spans.map(([first]) => first + (this.step - 1) / 2);
    const style = color => ({line: {color, width: 1}, fillcolor: color});
    // With no open a candle has no body, and with no high or low no wick.
    const closes = spans.map(([, end]) => close[end - 1]);
    const opens = spans.map(([first]) => Number.isNaN(open[first]) ? close[first] : open[first]);
    const edge = (values, side, most) => spans.map((span, at) =>
      most(opens[at], ...[values, close].flatMap(each => each[extremes(each, ...span)[side]] ?? [])));
    const candles = open.every(Number.isNaN)
      ? {...thinned(close, spans), mode: "lines", line: {color: "#111827", width: 1.5}}
      : {
        type: "candlestick", x, increasing: style(colours.rising), decreasing: style(colours.falling),
        open: opens, close: closes, high: edge(high, 1, Math.max), low: edge(low, 0, Math.min),
      };
    if (!volume) return [candles];
    const y = spans.map(span => volume.subarray(...span).reduce((sum, each) => sum + (each || 0), 0));
    const color = closes.map((last, at) => last >= opens[at] ? colours.rising : colours.falling);
    return [candles, {type: "bar", x, y, yaxis: "y2", marker: {color, opacity: 0.6, line: {width: 0}}}];
  }

  lines(spans) {
    return this.panels.flatMap((panel, at) => panel.lines.map(([, color], place) => ({
      ...thinned(this.data.lines[at][place], spans), mode: "lines", yaxis: `y${at ? at + 1 : ""}`,
      line: {color, width: 1.5}, fill: panel.filled && !place ? "tozeroy" : "none",
    })));
  }

  /** Levels that are far from the prices in view are left out, or they would flatten the candles. */
  levels(spans) {
    const {levels, low, high, close} = this.data;
    if (!levels?.length) return [];
    const prices = [low, high, close].flatMap(each => extremes(each, this.first, this.end).map(row => each[row]));
    const bottom = Math.min(...prices), top = Math.max(...prices), reach = 2 * (top - bottom) || Infinity;
    return this.panels[0].levels.map(([name, color], place) => ({
      ...stepped(levels[place], spans, bottom - reach, top + reach), name, mode: "lines", line: {color, width: 2},
    }));
  }

  /** The marks of the bars from `first` up to `end`. Those of one bar stand side by side. */
  marksOf(first, end) {
    const {marks: {rows, sides, prices, notes}, low, high, close} = this.data, found = [];
    for (let at = rowAt(rows, first); rows[at] < end; at++) {
      const row = rows[at], own = rowAt(rows, row), count = rowAt(rows, row + 1) - own;
      const buys = sides[at] > 0, price = prices[at];
      const [note, isLabel] = this.panels[0].notes[notes[at]] ?? [];
      const y = Number.isNaN(price) ? (buys ? low : high)[row] || close[row] : price;
      found.push({x: row + (at - own + 0.5) / count - 0.5, y, buys, price, note, isLabel});
    }
    return found;
  }

  marks() {
    const rows = this.data.marks?.rows ?? [], count = rowAt(rows, this.end) - rowAt(rows, this.first);
    this.unmarked = count > MOST_MARKS ? count : 0;
    this.labels = [];
    this.unlabelled = false;
    if (this.unmarked || !count) return [];
    const marks = this.marksOf(this.first, this.end), labelled = marks.filter(mark => mark.isLabel);
    this.unlabelled = !this.data.shaded && labelled.length * LABEL > this.width;
    this.labels = labelled.filter(mark => this.data.shaded ? this.standsOut(mark) : !this.unlabelled);
    return [[true, "up", "#34d399"], [false, "down", "#fb7185"]].map(([buys, way, color]) => {
      const own = marks.filter(mark => mark.buys === buys);
      return {
        x: own.map(mark => mark.x), y: own.map(mark => mark.y), mode: "markers",
        marker: {
          symbol: `triangle-${way}`, size: 11, color, line: {color: "#111827", width: 1.2},
          opacity: own.map(mark => this.standsOut(mark) ? 1 : 0.3),
        },
      };
    });
  }

  /** Where a trade is shaded, the marks of the others fade. */
  standsOut({x}) {
    const [first, last] = this.data.shaded ?? [0, Infinity];
    return x > first - 0.5 && x < last + 0.5;
  }

  shade() {
    if (!this.data.shaded) return [];
    const [first, last] = this.data.shaded;
    return [{
      type: "rect", layer: "below", x0: first - 0.5, x1: last + 0.5, yref: "y domain", y0: 0, y1: 1,
      fillcolor: colours.chosen, line: {width: 0},
    }];
  }

  /** A label stands on the side of its mark that is away from the bar's middle. */
  label({x, y, note}) {
    const {low, high} = this.data, row = Math.round(x), isBelow = y < (low[row] + high[row]) / 2;
    const share = (x - this.first) / (this.end - this.first) * this.width;
    return {
      x, y, text: note, showarrow: false, yshift: isBelow ? -16 : 16, font: {size: 11, color: "#111827"},
      xanchor: share < LABEL / 2 ? "left" : share > this.width - LABEL / 2 ? "right" : "center",
      bgcolor: "rgba(255, 255, 255, 0.8)", borderpad: 0,
    };
  }

  /** The kind of axis for the part of these lines that is in view. */
  scale(lines) {
    const ends = lines.flatMap(line => extremes(line, this.first, this.end).map(row => line[row]));
    const ratio = Math.max(...ends) / Math.min(...ends);
    if (!(Math.min(...ends) > 0 && ratio > WIDE_RANGE)) return {type: "linear"};
    return {type: "log", ...ratio < 1000 && {dtick: "D2"}};  // ticks at 1, 2 and 5
  }

  layout() {
    const axis = {gridcolor: colours.grid, zeroline: false, tickfont: {color: colours.faint}};
    const layout = {
      width: this.box.clientWidth, height: this.height + BOTTOM, showlegend: false, hovermode: false,
      annotations: this.labels.map(mark => this.label(mark)), shapes: this.shade(),
      margin: {l: LEFT, r: RIGHT, t: 0, b: BOTTOM, autoexpand: false},
      xaxis: {
        ...axis, ...timeLabels(this.data.times, this.first, this.end, this.width / 130),
        range: [this.first - 0.5, this.end - 0.5], rangeslider: {visible: false}, tickangle: 0,
        anchor: "free", position: 0,
      },
    };
    this.panels.forEach((panel, at) => {
      const top = 1 - this.tops[at] / this.height;
      layout[`yaxis${at ? at + 1 : ""}`] = {
        ...axis, side: "right", fixedrange: true, nticks: Math.ceil(panel.height / 40) + 1,
        domain: [Math.max(top - panel.height / this.height, 0), top],
        tickformat: panel.shares ? ".2~%" : panel.volume ? "" : ",.8~r",
        ...panel.money && this.scale(this.data.lines[at]),
      };
    });
    return layout;
  }
}
