// What is shown of a picked file: its first rows, a choice of column for each field, and more.

import { copyOf, element } from "./dom.js";
import { ask, asTyped, reworded } from "./service.js";

const LABELS = {
  amount: "dividend amount",
  status: "payment status",
  eps: "EPS amount",
  eps_scale: "EPS scaling factor",
  eps_months: "EPS period length",
  eps_end: "EPS period end",
  code: "GICS code",
};

export class FileCard {
  #input;
  #looking;
  #header;
  #prefix;

  constructor(input) {
    this.#input = input;
    this.#prefix = input.name === "map" ? "map_" : "";
    this.element = copyOf("file-card").firstElementChild;
    const readings = input.dataset.reading.split(" ").filter(Boolean);
    this.#part(".reading").append(...readings.map((name) => copyOf(`reading-${name}`)));
    this.#part(".reading").hidden = !readings.length;
    this.#part(".encodings")?.append(copyOf("encodings"));
    input.addEventListener("change", () => {
      // What was right for the last file could misread this one without a word.
      for (const control of this.#part(".reading").elements) {
        if (control.type === "checkbox") control.checked = false;
        else control.value = "";
      }
      this.#listSheets([]);
      // A choice of column is for one file. With the same header, it is made again below.
      this.#part(".columns").disabled = this.element.open = true;
      this.#look();
    });
    this.#part(".reading").addEventListener("change", () => this.#look());
    this.#part(".columns").addEventListener("change", () => {
      this.#part(".error").hidden = true; // it was about other columns
      this.#markMissing();
    });
  }

  #part = (selector) => this.element.querySelector(selector);

  async #look() {
    this.#looking?.abort();
    const { signal } = (this.#looking = new AbortController());
    const [file] = this.#input.files;
    this.element.hidden = !file;
    if (!file) return;
    if (this.#part(".columns").disabled) this.#show(file, { seems: "…" }, true);
    this.element.ariaBusy = true;
    const seen = await ask("api/inspect", this.#question(file), signal).catch((error) => ({
      problem: error.message,
    }));
    if (signal.aborted) return;
    if (seen.sheets) this.#listSheets(seen.sheets);
    this.#show(file, seen);
    this.element.ariaBusy = false;
  }

  #listSheets(titles) {
    const select = this.#part(".sheets");
    if (!select || (titles.length && select.length > 1)) return; // keep the choice among them
    select.replaceChildren(new Option("Automatic", ""), ...titles.map((title) => new Option(title, title)));
    select.parentElement.hidden = titles.length < 2;
  }

  #question(file) {
    const body = new FormData();
    body.append("file", file);
    body.append("task", this.#input.dataset.role);
    for (const control of this.#part(".reading").elements) {
      const value = control.type === "checkbox" && !control.checked ? "" : asTyped(control.name, control.value);
      if (value) body.append(control.name.replace("map_", ""), value);
    }
    return body;
  }

  #show(file, { seems, layout, symbol, problem, header = [], rows = [], fields = [] }, early = false) {
    const more = this.#input.files.length - 1;
    const what = [seems, symbol && `of ${symbol}`, layout && `in the layout ${layout}`].filter(Boolean).join(" ");
    this.#part("summary").replaceChildren(
      element("b", {}, file.name + (more ? ` and ${more} more` : "")),
      what && ` · ${what}`,
    );
    Object.assign(this.#part(".error"), { textContent: reworded(problem ?? "", this.#prefix), hidden: !problem });

    const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
    const table = element("table", {}, row("th", header), ...rows.map((cells) => row("td", cells)));
    this.#part(".scrolls").replaceChildren(table);
    this.#part(".scrolls").hidden = !header.length;

    const columns = this.#part(".columns");
    columns.hidden = !fields.length;
    if (early) return;
    const shape = JSON.stringify([header, fields]);
    if (shape !== this.#header) {
      const pickers = fields.map((field) => this.#picker(field, header));
      columns.replaceChildren(columns.firstElementChild, ...pickers);
    }
    this.#header = shape;
    columns.disabled = false;
    this.#markMissing();
  }

  #picker({ name, column, required, may_be_none }, header) {
    const option = (value, text) => element("option", { value }, text);
    const select = element(
      "select",
      { name: `${this.#prefix}column` },
      option("", column ?? (required ? "Not found: pick one" : "Not found")),
      ...[...new Set(header)].filter(Boolean).map((each) => option(`${name}=${each}`, each)),
      ...(may_be_none ? [option(`${name}=`, "None")] : []),
    );
    Object.assign(select.dataset, { field: name, needed: required && !column });
    const label = name === "date" && !required ? "date, if not in the time" : LABELS[name];
    return element("label", { className: "field" }, label ?? name.replace(/[_-]/, " "), select);
  }

  #markMissing() {
    const named = this.#part("[name=symbol_name]")?.value.trim();
    const pickers = [...this.#part(".columns").elements];
    const classified = this.#prefix && pickers.some(({ dataset, value }) => value && dataset.field !== "symbol");
    for (const { dataset, value, classList } of pickers) {
      const settled = value || (dataset.field === "symbol" ? named : classified);
      classList.toggle("missing", dataset.needed === "true" && !settled);
    }
  }
}
