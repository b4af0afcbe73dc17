//! `warplens ncu`: counters for every selected launch.

mod args;
mod bodies;
mod computed;
mod listing;
mod pages;
mod request;
mod rules;
mod sections;
mod source;
mod summary;
mod units;

use std::ffi::OsString;
use std::io::{self, Write};
use std::{path, process};

use warplens_names::NameBase;
use warplens_report::kernel_page::KernelPages;
use warplens_spool::{Capture, Counting, Plan, Replay, Selection, Window};
use warplens_store::Profile;
use warplens_store::read::{self, DURATION_METRIC, Filter};

pub(crate) use self::args::Args;
use self::args::Page;
use self::listing::QueryMode;
use self::pages::{Details, Pages};
use self::request::Request;
use self::sections::Set;
use self::source::SourcePage;
use self::summary::Summary;
use crate::console::{self, say};
use crate::filters::Filters;
use crate::flags::{Parsed, usage};
use crate::results::{Launch, cuda_processes, program};
use crate::{Launcher, RecordRequest, files, lacking};

const STATUS: &str = "==PROF== ";
const WARNING: &str = "==WARNING== ";
const ERROR: &str = "==ERROR== ";
/// In a profile's request, this says that cold caches were asked for.
const COLD: &str = "caches:cold";
/// And this, that the source page could take launches which were selected for counters.
const SHARED: &str = "launches:shared";

/// The tool's output. Remarks stay off standard output, which programs read.
struct Console {
    out: Box<dyn Write>,
    is_log: bool,
    /// The metrics that it has said the GPU lacks.
    lacking: Vec<String>,
}

impl Console {
    fn remark(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if self.is_log { write(&mut self.out) } else { write(&mut io::stderr()) }
    }

    fn warn(&mut self, lines: &[String]) -> anyhow::Result<()> {
        self.remark(|out| Ok(say(out, WARNING, lines)?))
    }
}

pub(crate) fn execute(mut parsed: Parsed<Args>, launcher: &dyn Launcher) -> anyhow::Result<u8> {
    let Parsed { args, program, notes, .. } = &parsed;
    let (lists, queries) = (args.lists(), args.queries());
    if program.is_empty() && args.import.is_none() && !lists && !queries && notes.is_empty() {
        return Err(usage(
            "give a program to profile, or a profile with -i; --help lists the flags",
        )
        .into());
    }
    parsed.notes.extend(parsed.args.left_out()?);
    note_idle_flags(&mut parsed);
    let Parsed { args, program, notes, .. } = parsed;
    let imported = args.import.as_deref().map(|path| files::import(path, "ncu")).transpose()?;
    let log = args.log_file.as_deref().unwrap_or("stdout");
    let mut console = Console {
        out: console::open(log, launcher)?,
        is_log: log != "stdout",
        lacking: Vec::new(),
    };
    console.warn(&notes)?;

    if lists || queries {
        args.list(launcher, &mut console.out)?;
    } else if let Some(profile) = imported {
        args.print_imported(&profile, &mut console).map_err(|it| files::blame(&profile, it))?;
    } else if !program.is_empty() {
        let fresh = files::record(
            crate::Tool::Ncu,
            launcher,
            args.record_request(program, launcher, &mut console)?,
            args.export.as_deref(),
        )?;
        let printed = fresh.profile.iter().try_for_each(|it| args.after_run(it, &mut console));
        return fresh.status_after(printed);
    }
    console.out.flush()?;
    Ok(0)
}

/// Notes the flags that work, but not beside the others that were given.
fn note_idle_flags(parsed: &mut Parsed<Args>) {
    if parsed.args.lists() {
        let list = if parsed.args.list_sets { "list-sets" } else { "list-sections" };
        parsed.note_idle_except(&format!("{list} csv log-file"), &format!("with --{list}"));
    } else if parsed.args.queries() {
        let working = "query-metrics query-metrics-mode chips metrics csv log-file cupti";
        parsed.note_idle_except(working, "with --query-metrics");
    } else {
        parsed.note_idle("chips", "without --query-metrics");
    }
    if parsed.args.import.is_some() {
        let collecting = "target-processes profile-from-start disable-profiler-start-stop \
            replay-mode cache-control graph-profiling budget cupti strict";
        parsed.note_idle(collecting, "with -i");
    }
    if parsed.args.page != Some(Page::Source) {
        parsed.note_idle("print-source", "without --page source");
        if parsed.args.import_source == Some(true) && parsed.args.export.is_none() {
            parsed.note_idle("import-source", "without -o or --page source");
        }
    } else {
        parsed.note_idle("print-details details-all print-summary", "with --page source");
    }
    if parsed.args.export.is_none() {
        parsed.note_idle("force-overwrite", "without -o");
    }
}

impl Args {
    fn lists(&self) -> bool {
        self.list_sets || self.list_sections
    }

    fn queries(&self) -> bool {
        self.query_metrics || self.query_metrics_mode.is_some()
    }

    fn list(&self, launcher: &dyn Launcher, out: &mut dyn Write) -> anyhow::Result<()> {
        if self.list_sets {
            return Ok(listing::sets(self.csv, out)?);
        } else if self.list_sections {
            return Ok(listing::sections(self.csv, out)?);
        }
        let named = self.chips.iter().map(|name| Some(name.as_str()));
        for name in named.chain(self.chips.is_empty().then_some(None)) {
            let chip = launcher.chip(name, self.own.cupti.as_deref(), None)?;
            let mode = self.query_metrics_mode.unwrap_or(QueryMode::Base);
            listing::metrics(&chip, mode, &self.request(), self.csv, out)?;
        }
        Ok(())
    }

    fn record_request(
        &self,
        program: Vec<OsString>,
        launcher: &dyn Launcher,
        console: &mut Console,
    ) -> anyhow::Result<RecordRequest> {
        let request = self.request().or_basic();
        let (cupti, path) = (self.own.cupti.as_deref(), program[0].as_ref());
        let chip = || launcher.chip(None, cupti, Some(path)).ok();
        let mut counting = request.counting(chip).map_err(usage)?;
        let named = counting.metrics.len();
        let lacking =
            lacking::excuse(&mut counting, request.asks_for_more(), launcher, cupti, path);
        if lacking.len() == named {
            // A launch gets a result only if something is counted.
            counting.optional_metrics.push(DURATION_METRIC.to_owned());
        }
        for lacking in lacking {
            console.warn(&[lacking.warning])?;
            console.lacking.push(lacking.name);
        }
        let cold_caches = self.cache_control.as_deref() != Some("none");
        let by_application = self.replay_mode == Some(true);
        let replay = if by_application { Replay::Rotate } else { Replay::KernelIfSafe };
        let source = self.page == Some(Page::Source);
        // The source page shows no counters, so none are read for it unless they are to be saved.
        let counts = !source || self.export.is_some() && !self.request().is_empty();
        let counters_first = !source && self.import_source == Some(true) && self.export.is_some();
        let Filters { count, id, .. } = self.filters();
        let shares = counters_first && !by_application && count.is_none() && id.is_none();
        let obeys_calls = !self.disable_profiler_start_stop;
        let plan = Plan {
            selection: Selection {
                only_child_of: self.is_application_only().then(process::id),
                ..self.filters().selection()
            },
            counters: counts.then_some(Counting {
                replay,
                cold_caches,
                budget: self.budget,
                ..counting
            }),
            window: Window {
                on_request: self.profile_from_start == Some(false) && obeys_calls,
                ..Window::default()
            },
            capture: Capture { stoppable: obeys_calls, ..Capture::default() },
            request: request
                .to_words()
                .into_iter()
                .chain(cold_caches.then(|| COLD.into()))
                .chain(shares.then(|| SHARED.into()))
                .collect(),
            hotspots: source || counters_first,
            source: source || counters_first,
            counters_first,
            ..Plan::default()
        };
        Ok(RecordRequest {
            force: self.force_overwrite,
            by_application,
            ..self.own.record_request(program, plan)
        })
    }

    fn is_application_only(&self) -> bool {
        self.target_processes.as_deref() == Some("application-only")
    }

    fn print_imported(&self, profile: &Profile, console: &mut Console) -> anyhow::Result<()> {
        let launches = self.filters().apply(profile)?;
        self.remarks(profile, &launches, console)?;
        self.page(profile, &launches, console)
    }

    /// Some readers take the line after the last status line as the header, so remarks come first.
    fn after_run(&self, profile: &Profile, console: &mut Console) -> anyhow::Result<()> {
        let launches = Filters::default().apply(profile)?;
        self.remarks(profile, &launches, console)?;
        let processes = cuda_processes(profile)?;
        let mut lines = Vec::new();
        lines.extend(
            processes.iter().map(|it| format!("Connected to process {} ({})", it.pid, program(it))),
        );
        lines.extend(launches.iter().filter(|_| !self.csv).map(|(id, launch)| {
            let (name, passes) = (launch.name(NameBase::Function), launch.result.passes);
            let plural = if passes == 1 { "" } else { "es" };
            format!("Profiling \"{name}\" - {id}: 0%....50%....100% - {passes} pass{plural}")
        }));
        lines.extend(processes.iter().map(|it| format!("Disconnected from process {}", it.pid)));
        if self.export.is_some() {
            lines.push(format!("Report: {}", path::absolute(profile.path())?.display()));
        }
        say(&mut console.out, STATUS, if self.quiet { &[] } else { &lines })?;
        if self.export.is_none() || self.page.is_some() || self.print_summary != Summary::None {
            self.page(profile, &launches, console)?;
        }
        Ok(console.out.flush()?)
    }

    fn remarks(
        &self,
        profile: &Profile,
        launches: &[(usize, Launch)],
        console: &mut Console,
    ) -> anyhow::Result<()> {
        console.remark(|out| console::findings(profile, [ERROR, WARNING], out))?;
        let mut lines = Vec::new();
        let sql = "SELECT count(*) FROM counter_results WHERE method = 'kernel'";
        let warm: i64 = profile.sql().query_row(sql, [], |row| row.get(0))?;
        if warm > 0 && profile.request()?.iter().any(|word| word == COLD) {
            lines.push(format!(
                "Caches were not emptied for the replayed launches ({warm}): nothing can come between \
                 CUPTI's passes. `--replay-mode application` keeps them cold."
            ));
        }
        let has_source = || profile.sql().prepare("SELECT 1 FROM instructions")?.exists([]);
        if profile.request()?.iter().any(|word| word == SHARED) && has_source()? {
            lines.push(
                "Each kernel with a source page gave it two launches, which have no row. Leave out \
                 --import-source to measure every launch."
                    .to_owned(),
            );
        }
        if launches.is_empty() && self.page != Some(Page::Source) {
            lines.push("No kernels were profiled.".to_owned());
            lines.extend(self.hints(profile)?);
        }
        console.warn(&lines)
    }

    /// The usual reasons for selecting nothing.
    fn hints(&self, profile: &Profile) -> rusqlite::Result<Vec<String>> {
        let filters = self.filters();
        let mut hints = Vec::new();
        if self.import.is_some() && Launch::all(profile)?.is_empty() {
            return Ok(vec![
                "This profile has no counters; `warplens report` prints its trace.".into(),
            ]);
        }
        if self.is_application_only() {
            hints.push("To measure child processes too, use `--target-processes all`.".to_owned());
        }
        let (functions, _) = profile.functions()?;
        let unmatched = filters
            .kernels
            .iter()
            .filter(|pattern| !functions.iter().any(|it| pattern.matches(it.names())));
        for name in unmatched.map(ToString::to_string).filter(|it| !it.starts_with("regex:")) {
            hints
                .push(format!("-k {name} must be the whole name; for a part, use -k regex:{name}"));
        }
        for ranges in filters.nested_in.iter().filter(|nesting| !nesting.is_stack()) {
            hints.push(format!(
                "{ranges} is a start/end range; for a push/pop range, write {ranges}/"
            ));
        }
        Ok(hints)
    }

    fn source_page(&self, profile: &Profile, console: &mut Console) -> anyhow::Result<()> {
        let (listing, kernel_names) = (self.print_source, self.print_kernel_base);
        let page = SourcePage { listing, csv: self.csv, kernel_names };
        let (filters, everything, mut is_empty) = (self.filters(), Filter::default(), true);
        read::Selection::new(profile, &everything)?.each_code(|code| {
            if filters.has_kernel([&code.name, &code.demangled, &code.mangled]) {
                is_empty = false;
                page.write(&code, &mut console.out)?;
            }
            Ok(())
        })?;
        if is_empty {
            let how = "No kernel here has a source page. Record one with `--page source`, \
                which `-o` saves too.";
            console.warn(&[how.to_owned()])?;
        }
        Ok(())
    }

    fn page(
        &self,
        profile: &Profile,
        launches: &[(usize, Launch)],
        console: &mut Console,
    ) -> anyhow::Result<()> {
        if self.page == Some(Page::Source) {
            return self.source_page(profile, console);
        } else if launches.is_empty() {
            return Ok(());
        }
        let (imports, raw) = (self.import.is_some(), self.page == Some(Page::Raw));
        let narrowing = Some(self.request()).filter(|request| imports && !request.is_empty());
        let details = self.print_details.or(self.details_all.then_some(Details::All));
        let is_narrowing = narrowing.is_some();
        let request = match narrowing {
            Some(request) => request,
            None if imports => Some(Request::from_words(&profile.request()?))
                // A profile of `warplens run` names no sections, and only sections have details.
                .filter(|request| !request.is_empty() || details.is_none())
                .unwrap_or_else(|| Request::new(&[Set::full()], &[], &[])),
            None => self.request().or_basic(),
        };
        let is_summary = self.print_summary != Summary::None;
        let usual = if self.csv || is_summary { Details::Header } else { Details::Usual };
        let everything = Filter::default();
        let selection = read::Selection::new(profile, &everything)?;
        let pages = Pages {
            kernel_pages: KernelPages::new(&selection)?,
            raw,
            csv: self.csv,
            details: details.unwrap_or(usual),
            with_rules: self.apply_rules != Some(false),
            profile,
            launches,
            narrowed: is_narrowing || request.sections.is_empty() && !request.is_empty(),
            request: &request,
            kernel_names: self.print_kernel_base,
            naming: self.print_metric_name,
            scaled: self
                .print_units
                .as_ref()
                .map_or(!self.csv || raw && imports, |it| it == "auto"),
            always_fraction: self.print_fp,
            with_ranges: self.nvtx,
        };
        let absent = pages.absent()?.into_iter().filter(|name| !console.lacking.contains(name));
        let absent = absent.map(|name| format!("The profile holds no metric {name}."));
        // A log has the status lines already, and its header must follow them at once.
        console::warn(WARNING, &absent.collect::<Vec<_>>());
        match (self.csv, raw) {
            (true, _) if is_summary => pages.summary_csv(self.print_summary, &mut console.out),
            (false, _) if is_summary => pages.summary_text(self.print_summary, &mut console.out),
            (true, true) => pages.raw_csv(&mut console.out),
            (true, false) => pages.details_csv(&mut console.out),
            (false, _) => pages.text(&mut console.out),
        }
    }
}
