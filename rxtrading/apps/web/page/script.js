// The tasks' controls, and running one.

import { byId, copyOf, element } from "./dom.js";
import { FileCard } from "./file_card.js";
import { clear, showError, showResult } from "./result.js";
import { ask, asTyped, limits, namesAControl } from "./service.js";

const form = byId("form");
const tasks = Object.fromEntries([...form.elements.kind].map(({ value }) => [value, makeTask(value)]));
let running = null;

function makeTask(kind) {
  const settings = element("div", {}, copyOf(kind));
  const cards = [...settings.querySelectorAll("[data-role]")].map((input) => new FileCard(input).element);
  return { settings, cards };
}

function keep(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(name, value);
    return localStorage.getItem(name);
  } catch {
    return null; // the browser allows no storage
  }
}

function showTask() {
  const { settings, cards } = tasks[form.elements.kind.value];
  keep("task", form.elements.kind.value);
  byId("settings").replaceChildren(settings);
  byId("files").replaceChildren(...cards);
  clear("No result yet", "Pick a file, choose what to look for, and press Run.");
}

async function listChoices() {
  const listed = await ask("api/rules");
  limits.upload = listed.max_upload_bytes;
  for (const [kind, { settings }] of Object.entries(tasks)) {
    settings.querySelector(".limit").textContent = `, up to ${limits.upload / 2 ** 20} MiB`;
    for (const { number, description } of listed[kind] ?? []) {
      const box = element("input", { type: "checkbox", name: "rules", value: number, checked: true });
      const label = element("label", { className: "tick" }, box, element("b", {}, number), description);
      settings.querySelector(".rules").append(label);
    }
  }
  const { settings, cards } = tasks.pattern;
  cards[0].querySelector("[name=layout]").append(...listed.layouts.map((name) => element("option", {}, name)));
  for (const { example, description, outputs } of listed.indicators) {
    settings.querySelector(".indicators").append(
      element("dt", {}, example),
      element("dd", {}, description, outputs && ` (${outputs})`),
    );
  }
  byId("run").disabled = false;
}

function filledIn() {
  const body = new FormData();
  const order = new Intl.Collator("en", { numeric: true });
  const entries = [...new FormData(form)].sort(([, a], [, b]) => order.compare(a.name ?? "", b.name ?? ""));
  for (const [name, value] of entries) {
    if (value instanceof File) {
      if (value.name) body.append(name, value);
    } else if (value.trim() && name !== "kind") {
      body.append(name, asTyped(name, value));
    }
  }
  if (form.elements.rules && !body.has("rules")) throw new Error("Tick at least one rule.");
  // Or the map would be read in the other file's encoding.
  if (body.has("map") && body.has("encoding") && !body.has("map_encoding")) body.append("map_encoding", "utf-8");
  body.append("format", "preview");
  return body;
}

function setRunning(controller) {
  running = controller;
  byId("run").ariaDisabled = Boolean(running); // a disabled button would lose the focus
  if (!running && document.activeElement === byId("cancel")) byId("run").focus();
  byId("cancel").hidden = !running;
}

function stop(title, hint) {
  running?.abort();
  setRunning(null);
  clear(title, hint);
}

async function run(event) {
  event.preventDefault();
  if (running) return;
  const kind = form.elements.kind.value;
  setRunning(new AbortController());
  const { signal } = running;
  clear("Running…");
  try {
    const body = filledIn();
    const result = await ask(`api/${kind}`, body, signal);
    if (signal.aborted) return;
    const files = body.getAll("file");
    const source = files.length > 1 ? `${files.length} files` : files[0].name;
    showResult(result, body.get("emit") ?? kind, source, !form.querySelector("[name=rules]:not(:checked)"));
    for (const card of tasks[kind].cards) card.open &&= !result.total || card.contains(document.activeElement);
  } catch (error) {
    if (signal.aborted) return;
    showError(error);
    if (namesAControl(error.message)) for (const card of tasks[kind].cards) card.open = true;
  }
  setRunning(null);
  byId("outcome").scrollIntoView({ block: "nearest" });
}

function onInput({ target }) {
  if (target.name === "pattern") keep("pattern", target.value);
  if (target.name === "kind") {
    stop("");
    showTask();
  } else if (running || !byId("download").hidden || target.type === "file") {
    // A message stays, as it says what to change.
    const hadResult = running || !byId("download").hidden;
    stop("No result yet", hadResult ? "The settings have changed. Press Run." : "Press Run.");
  }
}

const pattern = tasks.pattern.settings.querySelector("textarea");
pattern.value = keep("pattern") || pattern.value;
if (Object.hasOwn(tasks, keep("task"))) form.elements.kind.value = keep("task");
form.addEventListener("input", onInput);
form.addEventListener("submit", run);
byId("cancel").addEventListener("click", () => stop("Cancelled"));
showTask();
listChoices().catch(showError);
