// A kernel's source lines, and beside them the machine code of the one that is chosen.

import { aside, bar, button, caution, code, html, refill } from "./dom.js";
import { decimal, percent, place, words } from "./format.js";
import { table } from "./table.js";

const FIRST_ROWS = 40;
const BESIDE_CODE = ["Samples", "A request", "Top stall"];

/**
 * The columns that lines and instructions share, where the kernel has anything for them.
 * @template {{figures: Figures}} Row
 * @param {Row[]} rows
 * @returns {import("./table.js").Column<Row>[]}
 */
function figureColumns(rows) {
  /** @type {(title: string, field: "samples_percent" | "executed_percent") => import("./table.js").Column<Row>} */
  const share = (title, field) => ({
    title,
    value: ({ figures }) => figures[field],
    format: percent,
    cell: ({ figures }) => html("span", {}, bar(figures[field]), percent(figures[field])),
  });
  /** @type {import("./table.js").Column<Row>[]} */
  const columns = [
    share("Samples", "samples_percent"),
    share("Executed", "executed_percent"),
    { title: "Threads", value: ({ figures }) => figures.threads_per_warp, format: decimal },
    { title: "A request", value: ({ figures }) => figures.request },
    { title: "Top stall", value: ({ figures }) => figures.top_stall && words(figures.top_stall) },
  ];
  return columns.filter(({ value }) => rows.some(value));
}

/** @param {ListedLine} line */
const label = ({ file, line }) => place(file, line) ?? "no line";

/** @param {ListedLine} line */
const machineCode = ({ instructions }) =>
  table(
    [
      { title: "Offset", value: (row) => row.offset.toString(16).padStart(4, "0") },
      { title: "Instruction", value: (row) => row.sass, cell: (row) => code(row.sass ?? "–") },
      ...figureColumns(instructions).filter(({ title }) => BESIDE_CODE.includes(title)),
    ],
    instructions,
    { limit: FIRST_ROWS },
  );

/** @type {(listing: Listing) => HTMLElement} It opens on the line with the most to show. */
export function listing({ flaws, lines }) {
  const side = html("div", { class: "part machine-code" });
  /** @type {Map<ListedLine, HTMLElement>} */
  const links = new Map();
  /** @param {ListedLine} line */
  const choose = (line) => {
    for (const [each, link] of links) link.ariaCurrent = each === line ? "true" : null;
    refill(side, html("h3", {}, `Machine code of ${label(line)}`), machineCode(line));
  };
  for (const line of lines)
    links.set(
      line,
      button(label(line), () => choose(line), { class: "link line" }),
    );
  /** @param {ListedLine} line */
  const weight = ({ figures }) => figures.samples_percent ?? figures.executed_percent ?? 0;
  const [worst] = lines.toSorted((a, b) => weight(b) - weight(a));
  if (worst) choose(worst);
  const source = table(
    [
      { title: "Line", value: (row) => row.line, cell: (row) => links.get(row) ?? new Text() },
      { title: "Source", value: (row) => row.source, cell: (row) => code(row.source ?? "–") },
      ...figureColumns(lines),
    ],
    lines,
    { limit: Math.max(FIRST_ROWS, lines.indexOf(worst) + 1) },
  );
  return html(
    "div",
    { class: "list listing" },
    ...flaws.map(caution),
    html("div", { class: "sides" }, source, side),
    aside("`global 32/4` is 32 sectors a request, where 4 would do."),
  );
}
