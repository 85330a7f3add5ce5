// Requests to the service, and its messages in the words of this page.

export const limits = { upload: Infinity };

// The service writes a field as `name=value`. Quoted text is the user's own, and is passed over.
const FIELDS = /(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|`(\w+)=([^`]*)`/g;

// Spaces count in a pattern's lines and in a sheet's title. Elsewhere they are a slip.
export const asTyped = (name, value) => (/pattern|sheet/.test(name) ? value : value.trim());

function inColumns(pair, columns) {
  const [, field, column] = pair.match(/^([^=]*)=?(.*)$/s);
  if (!field || field === "FIELD") return pair.endsWith("=") ? `“None” under ${columns}` : columns;
  const choice = column === "NAME" ? "" : ` set to “${column || "None"}”`;
  return `“${field.replace("_", " ")}” under ${columns}${choice}`;
}

function control(name, value = "") {
  if (name === "column") return inColumns(value, "“Columns”");
  if (name === "map_column") return inColumns(value, "the map's “Columns”");
  if (name === "rules" && value) return `only ${value.replaceAll(",", ", ")} ticked`;
  const input = document.querySelector(`#form label > [name=${name}]`);
  if (!input || input.type === "file" || input.type === "textarea") return null;
  const label = [...input.parentElement.childNodes].filter((node) => node !== input);
  const title = `“${label.map((node) => node.textContent).join("").trim()}”`;
  if (input.type === "checkbox") return value === "false" ? `${title} unticked` : title;
  const option = [...(input.options ?? [])].find((each) => each.value === value);
  return value ? `${title} set to “${option?.textContent ?? value}”` : title;
}

export const namesAControl = (message) => [...message.matchAll(FIELDS)].some(([, name]) => name);

export function reworded(message, prefix = "") {
  return message
    .replace(/^with_indicators\(.*?\) reads /, "an indicator reads ")
    .replace("`rxtrading indicators`", "“How to write a pattern”")
    .replace(FIELDS, (text, name, value) => (name && control(prefix + name, value)) ?? text)
    .replace(/^[a-z_]+(?=: | must )/, (name) => control(name) ?? name);
}

export async function ask(path, body, signal) {
  const size = [...(body?.values() ?? [])].reduce((sum, value) => sum + (value.size ?? 0), 0);
  if (size > limits.upload) {
    throw new Error(
      `The upload is over ${limits.upload / 2 ** 20} MiB, which is the service's limit: ` +
        "compress it with gzip, or use the command line.",
    );
  }
  const response = await fetch(path, { method: body ? "POST" : "GET", body, signal }).catch(() => {
    throw new Error(
      "There was no answer. Check that the service is running. " +
        "If the file has changed since you picked it, pick it again.",
    );
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw new Error(answer?.detail ?? `The service failed, with status ${response.status}.`);
}
