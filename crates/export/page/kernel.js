import { aside, bar, caution, code, facts, html, part, refill } from "./dom.js";
import {
  bandwidth,
  bytes,
  count,
  decimal,
  duration,
  flops,
  measured,
  percent,
  place,
  sizesOf,
  words,
} from "./format.js";
import { hierarchy } from "./hierarchy.js";
import { listing } from "./listing.js";
import { table } from "./table.js";

/** @type {(shares: [string, Maybe][]) => HTMLElement} */
const meters = (shares) =>
  html(
    "div",
    { class: "meters" },
    ...shares.flatMap(([name, share]) =>
      share === null
        ? []
        : [html("span", {}, name), bar(share), html("span", { class: "number" }, percent(share))],
    ),
  );

/** @type {(profile: Profile, result: CounterResult) => HTMLElement} */
function counterResult({ units }, result) {
  const metrics = table(
    [
      { title: "Metric", value: ([name]) => name },
      {
        title: "Value",
        value: ([, value]) => value,
        format: decimal,
        cell: ([name, value]) => {
          const uncertainty = result.uncertainties[name] ?? null;
          const range = uncertainty === null ? "" : ` ± ${measured(uncertainty, units[name])}`;
          return new Text(measured(value, units[name]) + range);
        },
      },
    ],
    Object.entries(result.metrics),
  );
  const stalls = Object.entries(result.top_stalls).sort((a, b) => b[1] - a[1]);
  return html(
    "div",
    {},
    Boolean(result.launches_differ) && caution("These values mix launches that differ."),
    result.method === "sampled" &&
      caution("Sampling sees some units only, so Compute and Memory are lower bounds."),
    result.reason && caution(`Samples gave no value for some metrics: ${words(result.reason)}.`),
    meters([
      ["Compute, of peak", result.compute_percent],
      ["Memory, of peak", result.memory_percent],
      ["Occupancy", result.achieved_occupancy_percent],
      ["L1 hits", result.l1_hit_percent],
      ["L2 hits", result.l2_hit_percent],
      ...stalls.map(
        ([reason, share]) => /** @type {[string, number]} */ ([`Stalled: ${words(reason)}`, share]),
      ),
    ]),
    hierarchy(result.page),
    facts([
      ["Time", duration(result.duration_ns)],
      ["DRAM", bandwidth(result.dram_bytes_per_second)],
      ["Arithmetic", flops(result.flop_per_second)],
      ["FLOP/B", decimal(result.flop_per_byte)],
      [
        "Method",
        result.method,
        `${result.passes} pass${result.passes === 1 ? "" : "es"}, ${result.caches} caches`,
      ],
    ]),
    html(
      "details",
      {},
      html("summary", {}, `All ${Object.keys(result.metrics).length} metrics`),
      metrics,
    ),
  );
}

/**
 * Shows one of several things at a time.
 * @type {<T>(title: string, items: T[], name: (item: T) => string, show: (item: T) => Node, first?: T) => HTMLElement | false}
 */
const oneOf = (title, items, name, show, first = items[0]) => {
  if (items.length === 0) return false;
  const options = items.map((item) => new Option(name(item), "", false, item === first));
  const [body, picker] = [
    html("div", {}, show(first)),
    html("select", { "aria-label": title }, ...options),
  ];
  picker.addEventListener("change", () => refill(body, show(items[picker.selectedIndex])));
  return part(title, items.length > 1 ? picker : aside(name(first)), body);
};

/** @type {<Row>(title: string, rows: Row[], columns: import("./table.js").Column<Row>[]) => HTMLElement | false} */
const tableIfAny = (title, rows, columns) => rows.length > 0 && part(title, table(columns, rows));

/** @type {(file: string | null, line: Maybe) => string} */
const sourceLine = (file, line) =>
  file === null ? "no line information" : `${file}:${line ?? "?"}`;

/** @param {HotLine[]} lines Those of one kernel. */
function hotLines(lines) {
  const whole = lines.reduce((sum, line) => sum + line.samples, 0);
  /** @param {HotLine} line */
  const share = (line) => (line.samples * 100) / whole;
  /** @param {HotLine} line */
  const where = ({ source_file, line }) => place(source_file, line) ?? "no line information";
  return tableIfAny("Hot lines", lines, [
    {
      title: "Samples",
      value: share,
      format: percent,
      cell: (row) => html("span", {}, bar(share(row)), percent(share(row))),
    },
    {
      title: "Line",
      value: (row) => row.line,
      cell: (row) => html("span", { title: row.source_file ?? undefined }, where(row)),
    },
    {
      title: "Top stall",
      value: (row) => words(Object.entries(row.stalls).sort((a, b) => b[1] - a[1])[0][0]),
    },
    { title: "Source", value: (row) => row.source, cell: (row) => code(row.source ?? "–") },
  ]);
}

/** @type {(launch: Arguments) => HTMLElement} */
const argumentTable = ({ values }) =>
  table(
    [
      { title: "#", value: (row) => row[0], format: count },
      { title: "Type", value: (row) => row[1] },
      { title: "Value", value: (row) => row[2], cell: (row) => code(row[2] ?? "–") },
      { title: "Points into", value: (row) => row[3], format: bytes },
    ],
    values,
  );

/**
 * All that is known of one kernel.
 * @type {(profile: Profile, kernel: Kernel, result?: CounterResult) => import("./dom.js").Child[]}
 */
export function kernelDetails(profile, kernel, result) {
  /** @type {<Row extends {mangled: string | null}>(rows: Row[]) => Row[]} */
  const own = (rows) => rows.filter((row) => row.mangled === kernel.mangled);
  const [results, launches] = [own(profile.counters.rows), own(profile.arguments)];
  const lacksCounters = !results.length && !profile.communicating.includes(kernel.mangled);
  const missing = [lacksCounters && "--set basic", !launches.length && "--args"].filter(Boolean);
  const quoted = /^\w+$/.test(kernel.name)
    ? kernel.name
    : `'${kernel.name.replaceAll("'", "'\\''")}'`;
  return [
    kernel.demangled !== kernel.short_name &&
      html("pre", { class: "signature", tabindex: 0 }, kernel.demangled),
    facts([
      ["Total", duration(kernel.total_ns), kernel.measured ? "measured by counters" : undefined],
      [
        "Launches",
        count(kernel.count),
        kernel.perturbed ? `${count(kernel.perturbed)} perturbed` : undefined,
      ],
      [
        "Mean",
        duration(kernel.mean_ns),
        kernel.stddev_ns === null ? undefined : `± ${duration(kernel.stddev_ns)}`,
      ],
      ["Median", duration(kernel.median_ns)],
      ["Outliers", count(kernel.outliers || null), `take ${duration(kernel.outlier_ns)}`],
      ["Drift", percent(kernel.drift_percent), "first quarter to last"],
      ["Min", duration(kernel.min_ns)],
      ["Max", duration(kernel.max_ns)],
    ]),
    oneOf(
      "Counters",
      results,
      (row) =>
        `Launch ${row.kernel_id}: grid ${sizesOf(row, "grid")}, block ${sizesOf(row, "block")}`,
      (row) => counterResult(profile, row),
      results.find((row) => row === result),
    ),
    own(profile.source.rows).length === 0 &&
      hotLines(profile.hotspots.rows.filter((row) => row.demangled === kernel.demangled)),
    tableIfAny("Launch shapes", own(profile.occupancy.rows), [
      { title: "Grid", value: (row) => sizesOf(row, "grid") },
      { title: "Block", value: (row) => sizesOf(row, "block") },
      { title: "Count", value: (row) => row.count, format: count },
      { title: "Regs", value: (row) => row.registers, format: count },
      { title: "Shared", value: (row) => row.shared_bytes, format: bytes },
      { title: "Waves", value: (row) => row.waves, format: decimal },
      { title: "Max occup.", value: (row) => row.theoretical_percent, format: percent },
      { title: "Limiter", value: (row) => words(row.limiter) },
    ]),
    tableIfAny(
      "Matrix shapes, as the library was called",
      profile.shapes.rows.filter((row) => row.mangled_names.includes(kernel.mangled)),
      [
        { title: "Operation", value: (row) => [row.op, row.dtype].join(" ") },
        { title: "Sizes", value: (row) => row.sizes },
        { title: "Calls", value: (row) => row.calls, format: count },
        { title: "Rate", value: (row) => row.flop_per_second, format: flops },
        { title: "Note", value: (row) => (row.inferred ? "inferred" : row.advice) },
      ],
    ),
    oneOf("Arguments", launches, (row) => `Launch ${row.launch}`, argumentTable),
    tableIfAny(
      "Launched from",
      profile.stacks.rows.filter((row) => row.short_name === kernel.short_name),
      [
        { title: "Line", value: (row) => sourceLine(row.source_file, row.line) },
        { title: "Function", value: (row) => row.function },
        { title: "Count", value: (row) => row.count, format: count },
        { title: "Total", value: (row) => row.total_ns, format: duration },
      ],
    ),
    missing.length > 0 &&
      aside("To learn more: ", code(`warplens run ${missing.join(" ")} -k ${quoted} -- PROGRAM`)),
  ];
}

/** @type {(profile: Profile, kernel: Kernel) => HTMLElement | false} It needs the page's width. */
export const kernelSource = ({ source }, { mangled }) =>
  oneOf(
    "Source and machine code",
    source.rows.filter((row) => row.mangled === mangled),
    ({ launch }) => (launch === null ? "No launch was counted" : `Counts of launch ${launch}`),
    listing,
  );
