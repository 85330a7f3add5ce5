// Panels over one axis of bars. plotly.js is given only what the range in view can show, so a
// million bars zoom as quickly as a thousand.

const {colours} = embedded("layout");
const LEFT = 28, RIGHT = 70, BOTTOM = 26, LEGEND = 22, MOST_MARKS = 300, LABEL = 40;
const WIDE_RANGE = 10;  // a linear axis would flatten the low end of money that spans more

class View {
  /**
   * Each panel has a `height` and `lines` as [name, colour]. It may be of `volume`, `shares` or
   * `money`, and have its first line `filled` to 0. That of candles has `levels`, and the `notes`
   * of its marks.
   */
  constructor(section, panels) {
    this.panels = panels;
    const tools = element(section.querySelector("header"), "span", {className: "tools"});
    const moves = {
      "◀": ["Earlier", -0.5, -0.5], "▶": ["Later", 0.5, 0.5],
      "−": ["Zoom out", -0.5, 0.5], "+": ["Zoom in", 0.25, -0.25], All: ["Show all", -1e9, 1e9],
    };
    for (const [textContent, [title, left, right]] of Object.entries(moves)) {
      const onclick = () => {
        const width = this.end - this.first;
        this.zoom(this.first + left * width, this.end + right * width);
      };
      element(tools, "button", {textContent, title, ariaLabel: title, onclick});
    }
    const box = element(section, "div", {className: "view"});
    this.plot = element(box, "div", {className: "plot"});
    this.cursor = element(box, "div", {className: "cursor", hidden: true});
    this.height = panels[0].notes?.length ? LEGEND : 0;  // fills get a line of their own
    this.tops = panels.map(panel => (this.height += panel.height + LEGEND) - panel.height);
    this.legends = [LEGEND, ...this.tops.slice(1), this.tops[0]].map(top =>
      element(box, "div", {className: "legend", style: `top: ${top - LEGEND + 3}px`}));
    box.onmousemove = event => this.point(event.clientX - box.getBoundingClientRect().left);
    box.onmouseleave = () => this.point(-1);
    addEventListener("resize", () => this.data && this.zoom(this.first, this.end));
  }

  /** `data` has `times` and `lines`, and may have candles, volumes, levels and marks. */
  show(data, first = 0, end = data.times.length) {
    this.data = data;
    return this.zoom(first, end);
  }

  async zoom(first, end) {
    const count = this.data.times.length;
    const width = Math.min(Math.max(Math.round(end - first), 10), count);
    this.first = Math.max(0, Math.min(Math.round(first), count - width));
    this.end = this.first + width;
    this.width = this.plot.clientWidth - LEFT - RIGHT;
    this.step = Math.ceil(width / Math.max(this.width / 3, 50));
    const spans = [];
    for (let row = this.first; row < this.end; row += this.step)
      spans.push([row, Math.min(row + this.step, this.end)]);
    const traces = [...this.candles(spans), ...this.lines(spans), ...this.levels(spans), ...this.marks()];
    await Plotly.react(this.plot, traces, this.layout(), {displayModeBar: false, doubleClick: false, showTips: false});
    this.plot.removeAllListeners("plotly_relayout");
    this.plot.on("plotly_relayout", () => {
      const [left, right] = this.plot.layout.xaxis.range;
      this.zoom(left + 0.5, right + 0.5);
    });
    this.plot.ondblclick = () => this.zoom(0, count);
    this.point(-1);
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
    this.unlabelled = labelled.length * LABEL > this.width;
    if (!this.unlabelled) this.labels = labelled;
    return [[true, "up", "#34d399"], [false, "down", "#fb7185"]].map(([buys, way, color]) => {
      const own = marks.filter(mark => mark.buys === buys);
      return {
        x: own.map(mark => mark.x), y: own.map(mark => mark.y), mode: "markers",
        marker: {symbol: `triangle-${way}`, size: 11, color, line: {color: "#111827", width: 1.2}},
      };
    });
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
      width: this.plot.clientWidth, height: this.height + BOTTOM, showlegend: false, hovermode: false,
      annotations: this.labels.map(mark => this.label(mark)),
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

  /** Put the values of the bar at this pixel in the legends, or else those of the last in view. */
  point(pixel) {
    if (!this.data) return;
    const share = (pixel - LEFT) / this.width, inside = share >= 0 && share < 1, {data} = this;
    const row = inside ? this.first + Math.floor(share * (this.end - this.first)) : this.end - 1;
    Object.assign(this.cursor, {hidden: !inside}).style.left = `${pixel}px`;
    for (const legend of this.legends) legend.replaceChildren();
    this.panels.forEach((panel, at) => {
      const write = panel.shares ? percent : panel.money ? money : figure;
      let legend = this.legends[at];
      const add = (textContent, colour = "inherit") =>
        element(legend, "span", {textContent, style: `color: ${colour}`});
      if (!at) add(moment(data.times[row]));
      if (!at && data.open)
        add(["open", "high", "low", "close"].map(name => `${name} ${figure(data[name][row])}`).join(" · "), colours.faint);
      if (panel.volume) add(`volume ${figure(data.volume[row])}`, colours.faint);
      panel.lines.forEach(([name, colour], place) => add(`${name} ${write(data.lines[at][place][row])}`, colour));
      if (this.plot.layout?.[`yaxis${at ? at + 1 : ""}`].type === "log") add("logarithmic scale", colours.faint);
      if (at || !data.open) return;
      if (panel.notes.length) legend = this.legends.at(-1);
      panel.levels.forEach(([name, colour], place) => add(`━ ${name} ${figure(data.levels[place][row])}`, colour));
      for (const {buys, price, note} of this.marksOf(row, row + 1)) {
        const details = (Number.isNaN(price) ? "" : ` at ${figure(price)}`) + (note ? ` (${note})` : "");
        add((buys ? "▲ Buy" : "▼ Sell") + details, buys ? colours.rising : colours.falling);
      }
      if (this.step > 1) add(`${figure(this.step)} bars to a candle`, colours.faint);
      if (this.unmarked) add(`zoom in to see ${figure(this.unmarked)} marks`, colours.faint);
      if (this.unlabelled) add("zoom in to see the exits' reasons", colours.faint);
    });
  }
}
