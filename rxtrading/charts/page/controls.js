// How a view answers to its buttons, a mouse, a finger and the keyboard.

const LEAST_DRAG = 8;  // in pixels. A shorter move is a click or a tap

/** Each button's title, and how far it moves the two edges, in widths of the view. */
const MOVES = {
  "◀": ["Earlier", -0.5, -0.5], "▶": ["Later", 0.5, 0.5],
  "−": ["Zoom out", -0.5, 0.5], "+": ["Zoom in", 0.25, -0.25], All: ["Show all", -1e9, 1e9],
};

function addButtons(view, header) {
  const tools = element(header, "span", {className: "tools"});
  for (const [textContent, [title, left, right]] of Object.entries(MOVES)) {
    const onclick = () => {
      const count = view.end - view.first;
      if (view.data) view.zoom(view.first + left * count, view.end + right * count);
    };
    element(tools, "button", {textContent, title, ariaLabel: title, onclick});
  }
}

function followPointer(view) {
  const {box} = view, pixelOf = event => event.clientX - box.getBoundingClientRect().left;
  let pressedAt;
  const isDrag = event => Math.abs(pixelOf(event) - pressedAt) >= LEAST_DRAG;
  const dragged = event => [pressedAt, pixelOf(event)].map(pixel => view.rowAtPixel(pixel)).sort((a, b) => a - b);
  box.onpointermove = event => {
    if (!view.data) return;
    view.point(view.rowAtPixel(pixelOf(event)));
    if (isDrag(event)) view.placeCursor(...dragged(event));
  };
  box.onpointerdown = event => {
    if (event.button || !view.data) return;
    pressedAt = pixelOf(event);
    box.setPointerCapture(event.pointerId);
    box.onpointermove(event);
  };
  box.onpointerup = event => {
    if (isDrag(event)) {
      const [first, last] = dragged(event);
      view.zoom(first, last + 1);
    }
    pressedAt = undefined;
  };
  box.onpointercancel = () => pressedAt = undefined;
  // A finger leaves as soon as it lifts, and its values must stay.
  box.onpointerleave = event => view.data && event.pointerType === "mouse" && view.point();
  box.ondblclick = () => view.data && view.zoom(0, Infinity);
}

function followKeys(view) {
  view.box.onkeydown = event => {
    if (!view.data || event.altKey || event.ctrlKey || event.metaKey) return;
    const count = view.end - view.first, last = view.data.times.length - 1;
    const step = {ArrowLeft: -1, ArrowRight: 1, PageUp: -count, PageDown: count, Home: -Infinity, End: Infinity}[event.key];
    const scale = {"+": 0.5, "=": 0.5, "-": 2}[event.key];
    if (!step && !scale) return;
    event.preventDefault();
    const row = clamp((view.row ?? view.end - 1) + (step ?? 0), 0, last);
    const first = scale ? row - count * scale / 2 : clamp(view.first, row - count + 1, row);
    if (scale || first !== view.first) view.zoom(first, first + count * (scale ?? 1), row);
    else view.point(row);
  };
}
