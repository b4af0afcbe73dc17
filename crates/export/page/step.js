// Where the GPU's time goes, in the program's own words: phases and modules.

import { recall, remember } from "./address.js";
import { aside, html, part } from "./dom.js";
import { count, duration, percent } from "./format.js";
import { childOf, emptyPart, icicle } from "./icicle.js";
import { Table } from "./table.js";
import { phaseColour } from "./theme.js";

/** @type {(profile: Profile, scale: number) => import("./icicle.js").Part} */
function split({ phases, modules }, scale) {
  const root = emptyPart(phases.rows[0].iteration_ns === null ? "GPU time" : "One iteration");
  for (const { name, gpu_ns } of phases.rows) {
    const phase = childOf(root, name);
    phase.size = gpu_ns * scale;
    root.size += phase.size;
    if (name !== "forward" && name !== "backward") continue;
    // A module's time includes its children's, and its name their parents'.
    for (const module of modules.rows.filter((row) => row[`${name}_ns`] > 0)) {
      module.name.split(".").reduce(childOf, phase).size = module[`${name}_ns`] * scale;
    }
  }
  return root;
}

/** The picture of a step, over a table of its modules. */
export class Step {
  /** @param {Profile} profile It has phases. */
  constructor(profile) {
    const { phases, modules } = profile;
    const { gpu_ns, iteration_ns, covered_iterations, iterations, covered_percent } =
      phases.rows[0];
    const scale = iteration_ns === null || gpu_ns === 0 ? 1 : iteration_ns / gpu_ns;
    /** @type {(field: "gpu_ns" | "forward_ns" | "backward_ns") => (row: Module) => Maybe} */
    const time = (field) => (row) => row[field] * scale || null;
    this.table = new Table(
      [
        { title: "Module", value: (row) => row.name },
        { title: "Type", value: (row) => row.module_type ?? "" },
        { title: "Share", value: (row) => row.percent, format: percent },
        { title: "GPU time", value: time("gpu_ns"), format: duration },
        { title: "Forward", value: time("forward_ns"), format: duration },
        { title: "Backward", value: time("backward_ns"), format: duration },
      ],
      modules.rows,
      { leftOut: modules.left_out, name: "modules", limit: 8 },
    );
    const label = "Search modules";
    const input = () => this.choose(this.search.value);
    this.search = html("input", { type: "search", placeholder: label, "aria-label": label, input });
    this.narrow(recall("module") ?? "");
    const covers =
      iteration_ns === null
        ? `Times are sums from the ${percent(covered_percent)} of GPU time that was observed.`
        : `Times are the GPU's in one iteration, from ${count(covered_iterations)} of ${count(iterations)}.`;
    this.element = html(
      "div",
      { class: "list" },
      html("div", { class: "card" }, icicle(split(profile, scale), duration, phaseColour)),
      aside(`${covers} A module includes its children.`),
      html("div", { class: "card" }, part("Modules", this.search, this.table.element)),
    );
  }

  /** @param {string} text What to narrow the table to, which the address remembers. */
  choose(text) {
    this.narrow(text);
    remember("step", { module: text || null });
  }

  /** @param {string} text Keeps the modules whose names or types hold it. */
  narrow(text) {
    this.search.value = text;
    this.table.matches = ({ name, module_type }) =>
      `${name} ${module_type ?? ""}`.toLowerCase().includes(text.toLowerCase());
    this.table.render();
  }
}
