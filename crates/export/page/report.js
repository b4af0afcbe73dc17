// The page as a whole: its sections, and the ways from one to another.

import { goTo, recallNumbers, remember } from "./address.js";
import { comparisonParts } from "./comparison.js";
import { aside, button, html, refill } from "./dom.js";
import { hostParts } from "./host.js";
import { Kernels } from "./kernels.js";
import { holders, memoryTable } from "./memory.js";
import { overview } from "./overview.js";
import { rankParts } from "./ranks.js";
import { rooflines } from "./roofline.js";
import { decodeTrack, extentOf } from "./rows.js";
import { Step } from "./step.js";
import { colourOf, ThemeButton } from "./theme.js";
import { Timeline } from "./timeline.js";

/** @typedef {import("./dom.js").Child} Child */

const MAX_ITERATIONS_AT_FIRST = 50;

/** @type {(title: string, tools: Child, ...children: Child[]) => HTMLElement} */
const section = (title, tools, ...children) =>
  html(
    "section",
    { id: title.toLowerCase(), "aria-label": title },
    title !== "Overview" && html("div", { class: "heading" }, html("h2", {}, title), tools),
    ...children,
  );

/** The timelines have every profile. The other sections show one at a time. */
export class Report {
  shown = 0;
  /** @type {Kernels | undefined} */
  kernels;
  /** @type {Step | undefined} */
  step;

  /** @param {Data} data */
  constructor(data) {
    const { version, profiles, timeline: drawing } = data;
    this.data = data;
    for (const { mangled } of profiles[0].kernels.rows) colourOf(mangled);
    drawing.tracks.forEach(decodeTrack);
    /** @type {import("./timeline.js").Actions} */
    const actions = {
      openKernel: (index) => {
        this.pick(drawing.kernels[index].profile);
        this.kernels?.open(drawing.kernels[index].mangled);
      },
      openOwner: ({ track, index }, { module }) => {
        this.pick(drawing.kernels[this.timeline.looks[track.label[index]].kernel].profile);
        this.step?.choose(module ?? "(no module)");
        goTo("step");
      },
    };
    /** @type {(name: string, kind: Track["kind"], most: number) => Timeline | null} */
    const levels = (name, kind, most) => {
      const tracks = drawing.tracks.filter((track) => track.kind === kind);
      const levelHeight = tracks.length > 2 ? 60 : most;
      return tracks.length ? new Timeline(name, drawing, tracks, levelHeight, actions) : null;
    };
    this.timeline = new Timeline("timeline", drawing, drawing.tracks, 38, actions);
    this.memory = levels("memory", "memory", 130);
    this.clocks = levels("clocks", "state", 60);
    this.shortcuts = html("span", { class: "tools" });
    this.timeline.tools.prepend(this.shortcuts);
    const change = () => this.pick(this.picker.selectedIndex);
    this.picker = html("select", { "aria-label": "Profile", change });
    for (const { summary } of profiles) this.picker.add(new Option(summary.file));
    this.nav = html("nav");
    this.main = html("main");
    this.theme = new ThemeButton();
    const header = html(
      "header",
      {},
      html("strong", {}, "warplens"),
      this.nav,
      profiles.length > 1 && this.picker,
      this.theme.element,
    );
    document
      .getElementById("loading")
      ?.replaceWith(header, this.main, html("footer", {}, `Made by warplens ${version}`));
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      this.kernels?.search.focus();
    });
  }

  /** Shows what the address says. */
  restore() {
    const { profiles } = this.data;
    const [index] = recallNumbers("profile", 1) ?? [0];
    this.theme.restore();
    this.show(profiles[index] ? index : 0);
    // Start-up often dwarfs the rest, and a long loop is a solid bar.
    const isLong = (profiles[this.shown].summary.iterations ?? 0) > MAX_ITERATIONS_AT_FIRST;
    const first = this.stretches(profiles[this.shown]).at(isLong ? -1 : 0);
    this.timeline.restore(first?.times);
    this.memory?.restore();
    this.clocks?.restore();
  }

  /** @param {number} index Changes to another profile. */
  pick(index) {
    if (index === this.shown) return;
    remember(null, { profile: [index], kernel: null, result: null }, true);
    this.show(index);
  }

  /** @param {Profile} profile Returns the stretches of the timeline that are worth a look. */
  stretches({ summary, offset }) {
    const { steady_start_ns: start, steady_end_ns: end, usual } = summary;
    const { window, tracks } = this.data.timeline;
    /** @type {[string, number[] | null][]} */
    const all = [
      ["Steady state", start === null || end === null ? null : [start + offset, end + offset]],
      ["GPU work", extentOf(tracks.filter((track) => track.kind === "stream"))],
      ["Full detail", window],
      ["Three iterations", usual && this.inFullDetail(usual.map((time) => time + offset))],
    ];
    return all.flatMap(([name, times]) => (times ? [{ name, times }] : []));
  }

  /** @param {number[]} times Returns them, or a stretch as long where nothing is thinned out. */
  inFullDetail([from, to]) {
    const { window } = this.data.timeline;
    if (!window || (window[0] <= from && to <= window[1])) return [from, to];
    const middle = (window[0] + window[1]) / 2;
    return [middle - (to - from) / 2, middle + (to - from) / 2];
  }

  /** @param {number} index */
  show(index) {
    const [{ profiles, timeline: drawing }, { timeline }] = [this.data, this];
    const profile = profiles[index];
    this.shown = index;
    this.picker.selectedIndex = index;
    document.title = `${profile.summary.command ?? profile.summary.file} · warplens`;
    /** @param {string} mangled */
    const showOnTimeline = (mangled) =>
      timeline.showKernel(
        drawing.kernels.findIndex((it) => it.profile === index && it.mangled === mangled),
      );
    this.kernels = profile.kernels.rows.length ? new Kernels(profile, showOnTimeline) : undefined;
    this.step = profile.phases.rows.length ? new Step(profile) : undefined;
    const shortcuts = this.stretches(profile).map(({ name, times }) =>
      button(name, () => timeline.show(times[0], times[1])),
    );
    refill(this.shortcuts, ...shortcuts);
    refill(this.main, ...this.sections(profile));
    const links = [...this.main.children].map((part) => {
      const click = (/** @type {Event} */ event) => {
        event.preventDefault();
        goTo(part.id);
      };
      return html("a", { href: `#${part.id}`, click }, part.getAttribute("aria-label"));
    });
    refill(this.nav, ...links);
  }

  /** @type {(profile: Profile) => Child[]} */
  sections(profile) {
    const { data, timeline, memory, clocks, kernels, step } = this;
    const { note, tracks } = data.timeline;
    const ranks = rankParts(profile);
    const ways = {
      openKernel: (/** @type {string} */ mangled) => kernels?.open(mangled),
      showPlace: (/** @type {number[]} */ [from, to]) =>
        timeline.showPlace(from + profile.offset, to + profile.offset),
    };
    return [
      section("Overview", null, ...overview(profile, ways)),
      data.comparison &&
        section("Compared", null, ...comparisonParts(data.comparison, data.profiles)),
      step && section("Step", null, step.element),
      tracks.length
        ? section("Timeline", timeline.tools, note && aside(note), timeline.element)
        : section("Timeline", null, aside("Nothing was recorded.")),
      section("Kernels", null, kernels?.element ?? aside("No kernel was launched.")),
      section(
        "Roofline",
        null,
        rooflines(profile, (result) => kernels?.open(result.mangled, result)),
      ),
      ranks.length > 0 && section("Ranks", null, ...ranks),
      section(
        "Memory",
        memory?.tools,
        aside(
          memory
            ? "What each process holds from CUDA's allocators, including what a framework keeps cached."
            : "No allocation of GPU memory was recorded.",
        ),
        memory?.element,
        ...holders(profile),
        memoryTable(profile),
      ),
      clocks && section("Clocks", clocks.tools, clocks.element),
      section("Host", null, ...hostParts(profile)),
    ];
  }
}
