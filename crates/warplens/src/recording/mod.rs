//! Running a program under the agent, and building its profile meanwhile.

mod destination;
pub mod device_state;
mod emptiness;
mod job_number;
mod latest;
mod launchers;
mod leftovers;
mod libraries;
mod live;
mod other_users;
mod start_stop;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use anyhow::Context;
use warplens_causes::{CUPTI_MULTIPLE_SUBSCRIBERS, Finding, SYMBOLS_UNAVAILABLE, Severity};
use warplens_cuda::search::{self, Surroundings};
use warplens_fronts::Collector;
use warplens_platform::LaunchOptions;
use warplens_platform::launch::{self, Program, SigtermGuard};
use warplens_platform::{code, host, loader, quote_command};
use warplens_spool::record::Clock;
use warplens_spool::{ControlFile, Epoch, FOLDER_VARIABLE, Plan, Window};
use warplens_store::naming::Siblings;
use warplens_store::{BuildError, Builder, LiveStats, Outcome, Seen};

pub use self::destination::{Destination, OutputOptions, vacant};
use self::device_state::DeviceWatch;
pub use self::launchers::is_one_node_of_several;
use self::libraries::Libraries;
use self::live::LiveView;
use self::other_users::OtherUsers;
pub use self::start_stop::Announce;
use self::start_stop::CaptureWindows;
use crate::job::OUR_FAILURE;
use crate::terminal::{self, Progress};

/// How long to leave the spools alone once we have caught up with them.
const IDLE: Duration = Duration::from_millis(50);
/// The same once they have long stood still, since each look is work for a shared file system.
const DORMANT: Duration = Duration::from_millis(250);
const DORMANT_AFTER: Duration = Duration::from_secs(5);
/// How long a process needs to hand over its records once recording ends.
const TIME_TO_STOP: Duration = Duration::from_secs(3);

/// There is no profile to save. The status is the one that a shell would give.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct NotRecorded {
    reason: String,
    pub status: u8,
}

/// A recording in progress.
pub struct Recording {
    destination: Destination,
    /// The spool by the path that the program is given.
    programs_spool: PathBuf,
    plan: Plan,
    builder: Builder,
    /// The copies of `nvdisasm` that each profile's machine code comes from.
    disassemblers: Vec<PathBuf>,
    libraries: Option<Libraries>,
    other_users: OtherUsers,
    outcome: Option<Outcome>,
    windows: Option<CaptureWindows>,
    collector: Option<Rc<dyn Collector>>,
    /// Whether someone has asked for the program to be ended.
    must_end: bool,
    earlier: Earlier,
    live: Option<LiveView>,
    device_watch: DeviceWatch,
    /// The program and its arguments; empty until it has been started.
    command: Vec<OsString>,
    /// Whether we were sent a signal that asks us to end.
    was_interrupted: bool,
    /// What keeps us alive, once the program has ended, until the profile is saved.
    sigterm_guard: Option<SigtermGuard>,
    /// How much the spools held when they last grew, and when that was.
    grown: (u64, Instant),
}

/// How the windows went that were saved while the program ran.
#[derive(Clone, Copy, Default)]
pub struct Earlier {
    pub has_error: bool,
    /// Whether one could not be saved.
    pub any_lost: bool,
    /// Whether the spool has records that no profile does.
    any_unsaved: bool,
}

/// A profile that is where the user asked for it.
pub struct Saved {
    pub path: PathBuf,
    pub has_error: bool,
    /// As [`Destination::siblings`].
    pub siblings: Option<Siblings>,
}

impl Recording {
    /// Prepares everything that can fail before the program starts. The run's clock starts here.
    pub fn begin(destination: Destination, mut plan: Plan) -> anyhow::Result<Self> {
        let libraries = Libraries::install(destination.spool());
        if let (Some(counting), Ok(libraries)) = (&mut plan.counters, &libraries) {
            // A plan holds only UTF-8 paths, and counters work without the cache.
            counting.cache =
                libraries.agent.parent().and_then(|folder| Some(folder.to_str()?.into()));
        }
        plan.reserve_bytes = warplens_platform::disk::Reserve::on(destination.spool()).0;
        plan.host = host::name();
        plan.start = Clock { monotonic: host::monotonic_ns(), wall: host::wall_ns() };
        let spool = destination.spool();
        let unwritable = || format!("cannot write in {}", spool.display());
        plan.save(spool).with_context(unwritable)?;
        let programs_spool = path_for_one_run(spool, &plan).with_context(unwritable)?;
        let mut builder = Builder::create(destination.draft(), spool)?;

        if let Some(other) = env::var_os("CUDA_INJECTION64_PATH").filter(|it| !it.is_empty()) {
            let seen = format!(
                "CUDA_INJECTION64_PATH named {}, which was left out of this run",
                other.display()
            );
            let finding = CUPTI_MULTIPLE_SUBSCRIBERS.finding().evidence(seen);
            builder.add_finding(finding.severity(Severity::Warning));
        }
        if plan.stacks && !code::HAS_SYMBOLS {
            builder.add_finding(SYMBOLS_UNAVAILABLE.finding());
        }
        if let Err(finding) = &libraries {
            builder.add_finding(finding.clone());
        }
        Ok(Self {
            other_users: OtherUsers::new(spool),
            destination,
            programs_spool,
            plan,
            builder,
            disassemblers: Vec::new(),
            libraries: libraries.ok(),
            outcome: None,
            windows: None,
            collector: None,
            must_end: false,
            earlier: Earlier::default(),
            live: None,
            device_watch: DeviceWatch::default(),
            command: Vec::new(),
            was_interrupted: false,
            sigterm_guard: None,
            grown: (0, Instant::now()),
        })
    }

    /// Looks for `nvdisasm` around the program, if the plan wants machine code.
    pub fn with_disassemblers(mut self, program: &Path) -> Self {
        if self.plan.source {
            let program = loader::interpreter_of(program).unwrap_or_else(|| program.to_owned());
            self.disassemblers = Surroundings::of_program(&program).disassemblers();
            self.builder = self.builder.disassemble_with(self.disassemblers.clone());
        }
        self
    }

    /// Takes requests from `start` and `stop`, and saves each window as it ends.
    pub fn with_windows(mut self, announce: Announce) -> anyhow::Result<Self> {
        let spool = self.destination.spool();
        let windows = CaptureWindows::open(spool, &self.plan, announce)
            .with_context(|| format!("cannot write in {}", spool.display()))?;
        self.builder = self.builder.only_window(windows.upcoming());
        self.windows = Some(windows);
        Ok(self)
    }

    /// Leaves it to a front end what opens each window, and what becomes of its profile.
    pub fn with_collector(mut self, collector: Rc<dyn Collector>) -> anyhow::Result<Self> {
        self = self.with_windows(Box::new(|_| {}))?;
        collector.takes_requests_in(self.destination.spool());
        self.collector = Some(collector);
        Ok(self)
    }

    pub fn earlier_windows(&self) -> Earlier {
        self.earlier
    }

    /// Runs the program to its end, and returns its exit status.
    pub fn run(
        &mut self,
        words: &[OsString],
        launch_options: &LaunchOptions,
    ) -> Result<u8, NotRecorded> {
        // The next program must not inherit the reprieve from the last.
        (self.command, self.sigterm_guard) = (words.to_vec(), None);
        let mut command = launch::command(&words[0]);
        command.args(&words[1..]).envs(launch_options.variables.iter().cloned());
        if launch_options.silent {
            command.stdout(Stdio::null()).stderr(Stdio::null());
        }
        if let Some(Libraries { agent, shim }) = &self.libraries {
            command.env(FOLDER_VARIABLE, &self.programs_spool);
            command.envs(warplens_platform::logging::variable());
            command.envs(search::own_prefix().map(|prefix| (search::PREFIX_VARIABLE, prefix)));
            launch::inject(
                &mut command,
                agent,
                shim.as_deref(),
                self.plan.cupti_choice.preloaded(),
            );
        }
        self.live = self.plan.live.then(LiveView::new);
        *self.builder.live_stats() = self.plan.live.then(LiveStats::default);
        let mut program = Program::start(command).map_err(|error| not_started(words, &error))?;
        log::debug!("the program has started");
        self.destination.keep_spool();
        if let Some(windows) = self.windows.as_ref().filter(|_| self.collector.is_none()) {
            windows.invite();
        }

        let mut deadline = launch_options.time_limit.and_then(|it| Instant::now().checked_add(it));
        let status = loop {
            let is_late = deadline.take_if(|deadline| *deadline <= Instant::now()).is_some();
            if std::mem::take(&mut self.must_end) || is_late {
                program.terminate();
            }
            if let Some(status) = program.poll(self.take_in()) {
                break status;
            }
        };
        // The live view has a child process, which must not pass for one that the program left.
        (self.live, *self.builder.live_stats()) = (None, None);
        log::debug!("the program has ended with {status}; looking for what it left running");
        let ended = leftovers::wait(self, &mut program);
        std::mem::take(&mut self.device_watch).finish(&mut self.builder);
        leftovers::report_unfollowed(self, &program);
        let wall_ns = ended - self.plan.start.monotonic;
        self.outcome.get_or_insert(Outcome { wall_ns, exit_status: status.into() });
        self.was_interrupted = program.interruptions() > 0;
        self.sigterm_guard = Some(program.into_sigterm_guard());
        Ok(status)
    }

    /// Runs the program for what the agent does, and keeps no profile. A signal ends the series.
    pub fn run_replay_pass(mut self, words: &[OsString]) -> Result<(), NotRecorded> {
        let status = self.run(words, &LaunchOptions::default())?;
        if status > 128 || self.was_interrupted {
            let reason = "a signal ended the program before its last run".into();
            return Err(NotRecorded {
                reason,
                status: if status == 0 { OUR_FAILURE } else { status },
            });
        }
        Ok(())
    }

    /// Whether `--duration` or `stop` has ended a recording that is not waiting for a `start`.
    fn is_over(&self) -> bool {
        let Window { delay, duration, on_request, paused } = self.plan.window;
        match &self.windows {
            Some(windows) => !paused && windows.are_done(),
            None => {
                let elapsed =
                    Duration::from_nanos(host::monotonic_ns() - self.plan.start.monotonic);
                let end = duration.map(|it| it.saturating_add(delay).saturating_add(TIME_TO_STOP));
                !on_request && end.is_some_and(|end| elapsed > end)
            }
        }
    }

    /// Has the processes that outlive the run hand over their records, and stop recording.
    fn stop_processes(&mut self) {
        let control = ControlFile::of(self.destination.spool());
        let epoch = control.epoch().unwrap_or(Epoch::first(&self.plan));
        if !epoch.is_open() || control.set(epoch.next()).is_err() {
            return;
        }
        let began = Instant::now();
        while !self.builder.laggards(epoch.next()).is_empty() && began.elapsed() < TIME_TO_STOP {
            thread::sleep(IDLE);
            self.other_users.tend(&self.plan);
            catch_up(&mut self.builder);
        }
    }

    /// Takes in a slice of the spools, and returns how long the next can wait.
    fn take_in(&mut self) -> Duration {
        let is_relayed = self.other_users.tend(&self.plan);
        // A failure here is no reason to disturb the program. Saving reports what it cost.
        let progress = self.builder.take_in().ok();
        let is_behind =
            !is_relayed || progress.as_ref().is_some_and(|progress| !progress.caught_up());
        if let Some(progress) = progress.filter(|it| it.total_bytes != self.grown.0) {
            self.grown = (progress.total_bytes, Instant::now());
        }
        let Seen { cuda_started, any_unflushed, recording_was_on, .. } = self.builder.seen();
        // After its last flush, a process takes 0.1 s or more to let go of the driver.
        if cuda_started && !any_unflushed && !is_behind {
            self.builder.look_up_symbols_ahead();
        }
        self.device_watch.tend(&self.plan, &mut self.builder, recording_was_on);
        if let Some(mut windows) = self.windows.take() {
            windows.tend(self, !is_behind);
            self.windows = Some(windows);
        }
        if let (Some(live), Some(live_stats)) = (&mut self.live, self.builder.live_stats()) {
            let elapsed = Duration::from_nanos(host::monotonic_ns() - self.plan.start.monotonic);
            let is_paused = self.windows.as_ref().is_some_and(CaptureWindows::is_paused);
            live.show(live_stats, elapsed, is_paused);
        }
        let is_watched =
            self.live.is_some() || self.windows.as_ref().is_some_and(CaptureWindows::are_changing);
        if is_behind {
            Duration::ZERO
        } else if is_watched || self.grown.1.elapsed() < DORMANT_AFTER {
            IDLE
        } else {
            DORMANT
        }
    }

    /// Finishes the last profile and puts it in place, unless every window has been saved.
    pub fn save(mut self) -> anyhow::Result<Option<Saved>> {
        if let Some(finding) = self.other_users.finish(&self.plan) {
            self.builder.add_finding(finding);
        }
        let mut saved = None;
        let has_nothing = |it: &CaptureWindows| {
            it.are_done() || self.collector.is_some() && it.has_never_opened()
        };
        if !self.windows.as_ref().is_some_and(has_nothing) {
            catch_up(&mut self.builder);
            let agent = self.libraries.as_ref().map(|libraries| libraries.agent.as_path());
            let explain =
                |seen| emptiness::explain(seen, &self.plan, agent, self.destination.spool());
            explain_absences(&mut self.builder, &self.command, explain);
            let finished = self.builder.finish(self.outcome);
            let (last, kept_all) =
                publish(finished, &mut self.destination, self.collector.as_deref())?;
            self.earlier.any_unsaved |= !kept_all && self.plan.max_bytes.is_none();
            if let Some(windows) = self.windows {
                windows.close(&last.path);
            }
            saved = Some(last);
        }
        if self.earlier.any_unsaved {
            let recover = self.destination.recover_command();
            terminal::say("note", &format!("more was recorded than fitted; try `{recover}`"));
        } else {
            self.destination.remove_spool();
        }
        Ok(saved)
    }
}

/// Makes a path to the spool that leads through a folder of this run alone. A later run may have a
/// spool of the same name, and a process that this run leaves behind must not reach that.
fn path_for_one_run(spool: &Path, plan: &Plan) -> io::Result<PathBuf> {
    let own = spool.join(format!("run-{}", plan.start.wall));
    fs::create_dir(&own)?;
    Ok(own.join(".."))
}

/// Adds the findings for missing ranks and an empty profile, and fits every fix to this machine.
fn explain_absences(
    builder: &mut Builder,
    command: &[OsString],
    explain_emptiness: impl FnOnce(Seen) -> Option<Finding>,
) {
    let unreached = launchers::unreached(builder, command);
    let is_whole_reason = unreached.as_ref().is_some_and(|it| it.severity == Severity::Error);
    if !is_whole_reason && let Some(finding) = explain_emptiness(builder.seen()) {
        builder.add_finding(finding);
    }
    if let Some(finding) = unreached {
        builder.add_finding(finding);
    }
    builder.revise_findings(warplens_doctor::localise);
}

/// Puts a finished profile in place, and says whether it holds every record.
fn publish(
    finished: Result<warplens_store::Saved, BuildError>,
    destination: &mut Destination,
    collector: Option<&dyn Collector>,
) -> anyhow::Result<(Saved, bool)> {
    let retry = if destination.spool().exists() {
        format!("the profile was not saved; try `{}`", destination.recover_command())
    } else {
        "the recording's folder was removed while the program ran, so it is lost".into()
    };
    let finished = finished.with_context(|| retry.clone())?;
    log::debug!("moving the profile into place");
    let mut path = destination.publish().context(retry)?;
    log::debug!("the profile is saved");
    if let Some(collector) = collector {
        path = collector.collect(path);
    }
    Ok((
        Saved { path, has_error: finished.has_error, siblings: destination.siblings() },
        finished.kept_all,
    ))
}

/// Builds the profile of a recording whose launcher was killed. The spool is left as it is.
pub fn recover(mut destination: Destination) -> anyhow::Result<Saved> {
    let mut builder = Builder::create(destination.draft(), destination.spool())?
        .disassemble_with(Surroundings::of_this_process().disassemblers());
    catch_up(&mut builder);
    if let Some(finding) = emptiness::explain_recovered(builder.seen()) {
        builder.add_finding(finding);
    }
    let has_error = builder.finish(None)?.has_error;
    Ok(Saved { path: destination.publish()?, has_error, siblings: None })
}

fn catch_up(builder: &mut Builder) {
    log::debug!("saving the profile");
    builder.look_everywhere();
    let progress = Progress::new("Saving the profile");
    while let Some(done) = builder.take_in().ok().filter(|done| !done.caught_up()) {
        progress.set(done.done_bytes, done.total_bytes);
    }
}

fn not_started(words: &[OsString], error: &io::Error) -> NotRecorded {
    let (reason, status) = match error.kind() {
        io::ErrorKind::NotFound => ("no such program; check its name and PATH".to_owned(), 127),
        _ => (format!("{error}; check that it is executable, or put its interpreter first"), 126),
    };
    NotRecorded { reason: format!("cannot run `{}`: {reason}", quote_command(&words[..1])), status }
}
