// The page's data: unpacking it, thinning it to what a screen can show, and writing it as text.
"use strict";

const embedded = id => JSON.parse(document.getElementById(id).textContent);

/** The columns that `packed` in pages.py was given. */
async function unpack({length, sizes, bytes}) {
  const text = atob(bytes), compressed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) compressed[at] = text.charCodeAt(at);
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  let read = 0;
  return sizes.map(size => {
    const column = new Uint8Array(size * length);
    for (let byte = 0; byte < size; byte++)
      for (let row = 0; row < length; row++) column[row * size + byte] = planes[read++];
    return new (size === 8 ? Float64Array : Float32Array)(column.buffer);
  });
}

/** The rows of the lowest and highest values from `first` up to `end`, or none. */
function extremes(values, first, end) {
  let low = Infinity, high = -Infinity, lowest, highest;
  for (let row = first; row < end; row++) {
    if (values[row] < low) low = values[lowest = row];
    if (values[row] > high) high = values[highest = row];
  }
  return lowest === undefined ? [] : [lowest, highest];
}

/** A line through each span's extremes, so that thinning hides no peak. */
function thinned(values, spans) {
  const x = [], y = [];
  for (const [first, end] of spans) {
    const rows = new Set(extremes(values, first, end).sort((a, b) => a - b));
    for (const row of rows.size ? rows : [first]) x.push(row), y.push(values[row]);
  }
  return {x, y};
}

/** A flat piece of line for each run of spans with one value, if it lies from `low` to `high`. */
function stepped(values, spans, low, high) {
  const x = [], y = [];
  for (const [first, end] of spans) {
    const value = values[extremes(values, first, end)[0]];
    if (!(value >= low && value <= high)) continue;
    if (value === y.at(-2) && x.at(-2) === first - 0.5) x[x.length - 2] = end - 0.5;
    else x.push(first - 0.5, end - 0.5, null), y.push(value, value, null);
  }
  return {x, y};
}

/** The first row at or after `time`. */
function rowAt(times, time) {
  let low = 0, high = times.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < time) low = middle + 1; else high = middle;
  }
  return low;
}

const iso = time => new Date(time).toISOString();
const moment = time => iso(time).replace(/T00:00:00.000Z|(:00)?.000Z|Z/, "").replace("T", " ");

const written = options => {
  const format = new Intl.NumberFormat("en", options);
  return value => Number.isFinite(value) ? format.format(value) : "–";
};
const rounded = written({maximumSignificantDigits: 7, maximumFractionDigits: 2, roundingPriority: "morePrecision"});
const whole = written({maximumSignificantDigits: 12});
/** A number as the data had it. One with endless digits was computed, and is rounded. */
const figure = value => (Number(value.toPrecision(12)) === value ? whole : rounded)(value);
const money = written({minimumFractionDigits: 2, maximumFractionDigits: 2});
const percent = written({style: "percent", minimumFractionDigits: 2});

/** About `count` labels, each on the first bar of the longest unit of time that turns near it. */
function timeLabels(times, first, end, count) {
  const units = [[0, 4], [0, 7], [0, 10], [11, 13, 16], [11, 15, 16], [11, 16], [11, 19], [11, 23]];
  const room = Math.max((end - first) / count, 1), tickvals = [], ticktext = [];
  for (let from = Math.max(first, 1) - 1; from < end - 1;) {
    let low = from, high = Math.min(Math.ceil(from + room), end - 1);
    const before = iso(times[low]), differs = (row, size) =>
      !iso(times[row]).startsWith(before.slice(0, size));
    const [start, size, shown = size] = units.find(unit => differs(high, unit[1])) ?? units.at(-1);
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (differs(middle, size)) high = middle; else low = middle;
    }
    tickvals.push(high);
    ticktext.push(iso(times[high]).slice(start, shown));
    from = high + Math.floor(room * 0.75);
  }
  return {tickvals, ticktext};
}

/** A new element. Text is only ever set as text. */
function element(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}
