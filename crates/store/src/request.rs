//! The request: what the run was asked to record, as rows of a setting and its value.
//!
//! Each part of the plan is taken apart in full, so a new field does not compile until it is
//! either stored or left out here.

use std::fmt::Display;

use rusqlite::{Connection, Result};
use warplens_spool::{ApiCalls, Capture, Counting, Plan, Replay, Selection, Trace, Window};

use crate::Profile;

/// The setting for each thing that another tool's command line asked to see.
const FRONT_END: &str = "front-end";

impl Profile {
    /// The values of one setting of the `request` view, in the order in which they were given.
    pub fn requested(&self, setting: &str) -> Result<Vec<String>> {
        self.collect("SELECT value FROM request WHERE setting = ?", [setting], |row| row.get(0))
    }

    /// What another tool's command line asked to see, such as ncu's sections.
    pub fn request(&self) -> Result<Vec<String>> {
        self.requested(FRONT_END)
    }
}

pub(crate) fn save(db: &Connection, plan: &Plan) -> Result<()> {
    let mut rows = Rows::default();
    rows.plan(plan);
    let mut insert = db.prepare("INSERT INTO _request (setting, value) VALUES (?, ?)")?;
    for row in rows.0 {
        insert.execute(row)?;
    }
    Ok(())
}

#[derive(Default)]
struct Rows(Vec<(&'static str, String)>);

impl Rows {
    /// A row for each item of a list or an `Option`.
    fn add(&mut self, setting: &'static str, values: impl IntoIterator<Item: Display>) {
        self.0.extend(values.into_iter().map(|value| (setting, value.to_string())));
    }

    /// A row if the switch is on.
    fn switch(&mut self, setting: &'static str, on: bool) {
        self.add(setting, on.then_some("on"));
    }

    /// A row unless the amount is 0, which asks for nothing.
    fn amount(&mut self, setting: &'static str, amount: impl Into<u128>) {
        self.add(setting, Some(amount.into()).filter(|&it| it != 0));
    }

    fn plan(&mut self, plan: &Plan) {
        let Plan {
            // The `run` and `processes` views have these.
            command: _,
            host: _,
            start: _,
            cupti_choice: _,
            trace,
            window,
            capture,
            cupti,
            max_bytes,
            all_detail,
            whole_graphs,
            light,
            memory,
            selection,
            arguments,
            stacks,
            hotspots,
            source,
            counters_first,
            counters,
            sampled_counters,
            sample_interval,
            live,
            request,
            reserve_bytes: _,
        } = plan;
        self.trace(trace);
        self.window(window, capture);
        self.selection(selection);
        self.add("cupti", cupti.as_ref().map(|path| path.display()));
        self.add("max-size", max_bytes);
        self.add("detail", all_detail.then_some("all"));
        self.switch("whole-graphs", *whole_graphs);
        self.switch("light", *light);
        self.switch("memory", *memory);
        self.switch("args", *arguments);
        self.switch("stacks", *stacks);
        self.switch("hotspots", *hotspots && !source);
        self.switch("source", *source);
        self.switch("counters-first", *counters_first);
        if let Some(counters) = counters {
            self.counters(counters);
        }
        self.add("set", sampled_counters.then_some("quick"));
        self.add("sample-ns", sample_interval.map(|it| it.as_nanos()));
        self.switch("live", *live);
        self.add(FRONT_END, request);
    }

    fn trace(&mut self, trace: &Trace) {
        let Trace {
            kernels,
            copies,
            allocations,
            migrations,
            synchronization,
            nvtx,
            operators,
            host,
            device_state,
            api,
        } = *trace;
        let kinds = [
            ("kernels", kernels),
            ("copies", copies),
            ("allocations", allocations),
            ("migrations", migrations),
            ("sync", synchronization),
            ("nvtx", nvtx),
            ("operators", operators),
            ("host", host),
            ("device-state", device_state),
            ("api", api >= ApiCalls::Work),
            ("all-api", api == ApiCalls::All),
        ];
        self.add("trace", kinds.iter().filter(|(_, on)| *on).map(|(word, _)| word));
        self.add("trace", (*trace == Trace::NONE).then_some("none"));
    }

    fn window(&mut self, window: &Window, capture: &Capture) {
        let Window { delay, duration, on_request, paused } = *window;
        self.amount("delay-ns", delay.as_nanos());
        self.add("duration-ns", duration.map(|it| it.as_nanos()));
        self.add("profile-from-start", on_request.then_some("off"));
        self.switch("paused", paused);
        let Capture { range, stoppable, most, endless, renewable: _ } = capture;
        self.add("capture-range", range);
        self.switch("capture-stoppable", *stoppable);
        self.add("capture-count", most);
        self.switch("capture-endless", *endless);
    }

    fn selection(&mut self, selection: &Selection) {
        let Selection {
            kernels,
            ranges,
            devices,
            ranks,
            skip,
            count,
            name_base,
            nested_in,
            not_nested_in,
            only_child_of,
            kernel_id,
            skip_before_match,
            counted_per,
        } = selection;
        self.add("kernel-name", kernels);
        self.add("nvtx-include", ranges);
        self.add("devices", devices);
        self.add("ranks", ranks);
        self.amount("launch-skip", *skip);
        match *count {
            Some(Selection::EVERY) => self.add("launch-count", ["all"]),
            count => self.add("launch-count", count),
        }
        self.add("kernel-name-base", name_base);
        self.add("nested-in", nested_in);
        self.add("not-nested-in", not_nested_in);
        self.switch("application-only", only_child_of.is_some());
        self.add("kernel-id", kernel_id);
        self.amount("launch-skip-before-match", *skip_before_match);
        self.add("counted-per", counted_per);
    }

    fn counters(&mut self, counters: &Counting) {
        let Counting {
            metrics,
            optional_metrics,
            replay,
            cold_caches,
            budget,
            // These are about the machine, and not the user's choice.
            launcher: _,
            cache: _,
        } = counters;
        let replay = match replay {
            Replay::Auto => "auto",
            Replay::KernelIfSafe => "kernel-if-safe",
            Replay::Rotate => "rotate",
            Replay::Kernel => "kernel",
            Replay::Application { .. } => "application",
        };
        self.add("metric", metrics);
        self.add("set-metric", optional_metrics);
        self.add("replay", [replay]);
        self.add("caches", [if *cold_caches { "cold" } else { "warm" }]);
        self.add("budget-ns", budget.map(|it| it.as_nanos()));
    }
}
