// Requests to the service, and its messages in the words of this page.

// The readers' messages name command-line options. These are the same options here.
const CONTROLS = {
  adjusted: "Adjusted close",
  bar_width: "Bar width",
  column: "Columns",
  columns: "Fields, if no header",
  date_order: "Date order",
  days: "Days of history",
  decimal: "Decimal mark",
  deviations: "Deviations",
  encoding: "Encoding",
  epoch_unit: "Epoch unit",
  flush: "At the end, close the open bars",
  hours: "Trading hours",
  label: "A bar's time is its",
  layout: "Vendor's layout",
  merge: "Sort by time",
  min_days: "Fewest days",
  read_as: "Read as",
  sheet: "Sheet",
  skip_bad_rows: "Skip bad rows",
  slice: "Slice",
  symbol_name: "Symbol's name",
  timezone: "Time zone",
};
export const limits = { upload: Infinity };

function control(name) {
  const key = name.replaceAll("-", "_");
  if (Object.hasOwn(CONTROLS, key)) return `“${CONTROLS[key]}”`;
  return key.endsWith("_column") ? `“${key.slice(0, -7).replace("_", " ")}” under “Columns”` : null;
}

export function reworded(message) {
  return (
    message
      .replace(
        /(the fields are [\w, ]+; )?name (it|each) with --column \w+=NAME/g,
        "pick $2 under “Columns”",
      )
      .replace(/, or say [\w ]+ --column \w+=/g, ", or choose “None” there")
      .replace(/name (it|them|the [\w ]+?) with --[\w-]+-column(?: and --[\w-]+-column)*/g, "pick $1 under “Columns”")
      .replace(/^with_indicators\(.*?\) reads /, "an indicator reads ")
      .replace("merge=True (--merge)", "--merge")
      // These options have no control here.
      .replace(/--symbol-from-file if [\w ]+, |, or list it in --keep too|; if [\w ,]+ \(--max-jump\)/g, "")
      .replace("`rxtrading indicators`", "“How to write a pattern”")
      .replace(/(?<=[ (]|^)--([a-z-]+)(?: NAME)?/g, (flag, name) => control(name) ?? flag)
      .replace(/^(\w+)(?=: | must )/, (name) => control(name) ?? name)
  );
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
