//! Turns a recording's folder into a profile while the recording grows.

use std::io;
use std::path::{Path, PathBuf};

use warplens_causes::{Finding, KERNEL_FILTER_NO_MATCH, MEMORY_NOT_FOLLOWED, RECORDS_DROPPED};
use warplens_spool::{Epoch, Plan};

use crate::findings::Findings;
use crate::folder::Folder;
use crate::ranks::Ranks;
use crate::read::Code;
use crate::sink::Sink;
use crate::spool_file::{Destination, SpoolFile};
use crate::{BuildError, DeviceReading, LiveStats, faults, hangs, request, window};

/// Writes one profile.
pub struct Builder {
    path: PathBuf,
    folder: Folder,
    destination: Destination,
}

/// How much of the recording has been taken in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Bytes of spool that have been read.
    pub done_bytes: u64,
    /// Bytes of spool that exist so far.
    pub total_bytes: u64,
    pub(crate) caught_up: bool,
}

impl Progress {
    /// Whether nothing more can be read for now. A half-written frame does not count.
    pub fn caught_up(&self) -> bool {
        self.caught_up
    }
}

/// What the recording has shown so far, including what did not fit in the profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    /// Processes that wrote a stream.
    pub processes: u64,
    /// Whether any of them started CUDA.
    pub cuda_started: bool,
    /// Whether recording was ever on in any of them.
    pub recording_was_on: bool,
    /// Kernels, copies and memsets, with those that have no times.
    pub gpu_work: u64,
    /// Whether there is a finding of severity error, or there is no GPU work and records were
    /// missed. Either explains an empty profile.
    pub has_error: bool,
    /// Whether a process that started CUDA has not made its last flush.
    pub any_unflushed: bool,
}

/// How the program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// From the start of the run to the program's exit.
    pub wall_ns: u64,
    /// Its exit status, or 128 plus its signal.
    pub exit_status: i32,
}

/// A process that has yet to follow the control file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Laggard {
    /// Its name for people.
    pub label: String,
    /// Its id, if it is on the launcher's machine.
    pub local_pid: Option<u32>,
    /// Whether it has missed an earlier epoch too.
    pub is_overdue: bool,
}

/// A finished profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Saved {
    /// Whether it holds a finding of severity error.
    pub has_error: bool,
    /// Whether it holds every record that could be read. If not, the spool has more.
    pub kept_all: bool,
}

impl Builder {
    /// Starts a profile of the recording in `folder`, replacing whatever is at `path`.
    ///
    /// The file cannot be opened as a profile until [`Self::finish`] returns.
    pub fn create(path: impl AsRef<Path>, folder: impl AsRef<Path>) -> Result<Self, BuildError> {
        let (path, folder) = (path.as_ref().to_owned(), folder.as_ref().to_owned());
        let plan = match Plan::load(&folder) {
            Ok(plan) => plan,
            Err(reason @ warplens_spool::Error::Version(_)) => {
                return Err(BuildError::OtherRelease { folder, reason });
            }
            Err(reason) => return Err(BuildError::Spool { folder, reason }),
        };
        let mut sink = Sink::create(&path, plan.max_bytes)
            .map_err(|error| BuildError::Write { path: path.clone(), reason: error.to_string() })?;
        sink.codes().is_wanted = plan.source;
        let destination = Destination {
            plan,
            sink,
            findings: Findings::default(),
            seen: Seen::default(),
            ranks: Ranks::default(),
            recorders: 0,
            any_selected: false,
            any_block: false,
            window: None,
            live_stats: None,
        };
        Ok(Self { path, folder: Folder::new(folder), destination })
    }

    /// Limits a new profile to the window of this epoch, with whatever that refers to.
    pub fn only_window(mut self, epoch: Epoch) -> Self {
        self.destination.window = Some(epoch..=epoch);
        self
    }

    /// Gives a new profile machine code through the first of these copies of `nvdisasm` that can.
    /// They never come from the spool, which may be a stranger's.
    pub fn disassemble_with(mut self, tools: Vec<PathBuf>) -> Self {
        self.destination.sink.codes().disassemble_with(tools);
        self
    }

    /// Adds a function's instructions that no spool holds. It gets an id of its own.
    pub fn add_code(&mut self, code: Code) {
        self.destination.sink.codes().give(code);
    }

    /// Has it take the later windows too, up to that of this epoch, which has yet to begin.
    pub fn extend_to(&mut self, epoch: Epoch) {
        if let Some(window) = &mut self.destination.window {
            *window = *window.start()..=epoch;
        }
    }

    /// About how large the profile is so far.
    pub fn size(&self) -> u64 {
        self.destination.sink.size()
    }

    /// Running totals of what is taken in, for as long as the caller keeps a [`LiveStats`] here.
    pub fn live_stats(&mut self) -> &mut Option<LiveStats> {
        &mut self.destination.live_stats
    }

    /// The processes that use CUDA and have not yet been seen to follow the control file to this epoch.
    pub fn laggards(&self, epoch: Epoch) -> Vec<Laggard> {
        self.folder.files().filter_map(|stream| stream.lags_behind(epoch)).collect()
    }

    /// How many processes have followed the control file to this epoch.
    pub fn tracers(&self, epoch: Epoch) -> usize {
        self.folder.files().filter(|stream| stream.traces_in(epoch)).count()
    }

    /// How many capture ranges every living process that uses CUDA has finished.
    pub fn finished_ranges(&self) -> u32 {
        self.folder.files().filter_map(|stream| stream.closings()).min().unwrap_or(0)
    }

    /// In how many processes recording has been on.
    pub fn recorders(&self) -> usize {
        self.destination.recorders
    }

    /// Deletes the streams of processes that ended before the window, so that a server whose
    /// workers come and go does not fill the disk. Earlier windows must have been saved.
    pub fn remove_ended_streams(&mut self) {
        if let Some(window) = &self.destination.window {
            self.folder.remove(|stream| stream.is_obsolete(*window.start()));
        }
    }

    /// Deletes the windows that have ended from the spool, but for what later ones need. Call it
    /// before anything is taken in, and only if all of those have been saved or are given up.
    pub fn remove_saved_windows(&self) -> io::Result<()> {
        warplens_spool::compact(self.folder.path(), window::describes_process)
    }

    /// Takes in a slice of what has been written since the last call. Among hundreds of processes,
    /// a new or long quiet one may be noticed only some calls later.
    ///
    /// A damaged stream, a limit or a full disk is not an error here: each becomes a finding.
    pub fn take_in(&mut self) -> Result<Progress, BuildError> {
        self.folder.look(&self.destination, false).map_err(|error| BuildError::Spool {
            folder: self.folder.path().to_owned(),
            reason: error.into(),
        })?;
        Ok(self.folder.read_slice(&mut self.destination))
    }

    /// Starts to look up the symbols of the frames so far in the background, which shortens
    /// [`Self::finish`]. Only the first call does anything.
    pub fn look_up_symbols_ahead(&mut self) {
        self.destination.sink.look_up_symbols_ahead();
    }

    /// Makes sure that [`Self::take_in`] is not caught up until it has all that is written by now.
    pub fn look_everywhere(&mut self) {
        // If the folder is gone, each unfinished stream says so, and what was read is still saved.
        let _ = self.folder.look(&self.destination, true);
    }

    fn take_in_all(&mut self) {
        self.look_everywhere();
        while !self.folder.read_slice(&mut self.destination).caught_up {}
    }

    /// Builds the profile again from the spool, with the findings so far.
    fn start_over(self) -> Result<Self, BuildError> {
        let Destination { mut sink, findings, window, .. } = self.destination;
        let tools = sink.codes().disassemblers().to_vec();
        drop(sink);
        let mut again = Self::create(self.path, self.folder.path())?.disassemble_with(tools);
        again.destination.window = window;
        again.take_in_all();
        again.destination.findings = findings;
        Ok(again)
    }

    /// The UUIDs of the GPUs that the processes of the launcher's machine have used so far.
    pub fn local_gpus(&self) -> &[String] {
        self.destination.sink.gpus_of(&self.destination.plan.host)
    }

    /// Adds a reading of one of those. No spool holds it, so a recovered profile has none.
    pub fn add_reading(&mut self, reading: &DeviceReading) {
        self.destination.sink.store_reading(&self.destination.plan, reading);
    }

    /// Adds a finding about the run as a whole.
    pub fn add_finding(&mut self, finding: Finding) {
        self.destination.findings.add(finding, None);
    }

    /// Rewrites each finding so far, as to fit its fix to this machine. Its evidence is kept.
    pub fn revise_findings(&mut self, revise: impl Fn(Finding) -> Finding) {
        self.destination.findings.revise(revise);
    }

    /// What has been taken in so far.
    pub fn seen(&self) -> Seen {
        Seen {
            has_error: self.destination.findings.any_error()
                || self.destination.seen.gpu_work == 0
                    && self.folder.files().any(SpoolFile::has_missed),
            any_unflushed: self.folder.files().any(SpoolFile::is_unflushed),
            ..self.destination.seen
        }
    }

    /// The ranks from which nothing has come, if there are any, and the size of their job.
    pub fn absent_ranks(&self) -> Option<(Vec<i64>, u32)> {
        self.destination.ranks.absent()
    }

    /// Takes in whatever is left, adds the findings about missing records, and closes the file.
    ///
    /// `outcome` is `None` when nobody saw the program end.
    pub fn finish(self, outcome: Option<Outcome>) -> Result<Saved, BuildError> {
        self.close(outcome.map(|it| it.wall_ns), outcome.map(|it| it.exit_status))
    }

    /// As [`Self::finish`], for a window that ends this long into a run that goes on.
    pub fn finish_window(self, wall_ns: u64) -> Result<Saved, BuildError> {
        self.close(Some(wall_ns), None)
    }

    fn close(
        mut self,
        wall_ns: Option<u64>,
        exit_status: Option<i32>,
    ) -> Result<Saved, BuildError> {
        log::debug!("taking in the last records");
        self.take_in_all();
        if self.destination.sink.has_room_again() {
            log::debug!("the disk has room again, so the profile is built anew");
            self = self.start_over()?;
        }
        let mut destination = self.destination;
        let mut files: Vec<_> = self.folder.files().collect();
        files.sort_by_key(|stream| stream.path().as_os_str());
        log::debug!("resolving the records of {} processes", files.len());
        let faulted = files.iter().any(|stream| stream.has_faulted());
        let mut orphans = Vec::new();
        for finding in destination.sink.resolve() {
            // A fault takes the records of the launches that results belong to.
            if faulted && finding.cause == RECORDS_DROPPED.name {
                orphans.push(finding);
            } else {
                destination.findings.add(finding, None);
            }
        }
        let halts = [destination.sink.finding(), destination.ranks.limit_finding()];
        let kept_all = halts.iter().all(Option::is_none);
        for finding in halts.into_iter().flatten() {
            destination.findings.add(finding, None);
        }
        if destination.any_selected {
            let message = "The filters selected launches in some processes, and none in these.";
            destination.findings.make_note(&KERNEL_FILTER_NO_MATCH, message);
        } else if destination.seen.gpu_work > 0
            && let Some(finding) = destination.ranks.filter_finding(&destination.plan)
        {
            destination.findings.add(finding, None);
        }
        if destination.plan.memory && destination.seen.gpu_work > 0 && !destination.any_block {
            destination.findings.add(MEMORY_NOT_FOLLOWED.finding(), None);
        }
        let complete: Vec<_> =
            files.iter().filter_map(|stream| stream.close(&mut destination)).collect();
        // After a fault, work that had finished can be left without times too.
        let sound = files.iter().filter(|stream| !stream.has_faulted());
        let labels = sound.filter_map(|stream| stream.id_and_label()).collect();
        if let Err(error) =
            hangs::explain(destination.sink.db(), &labels, &mut destination.findings)
        {
            log::debug!("unfinished work could not be described: {error}");
        }
        for Finding { evidence, .. } in orphans {
            destination.findings.add(faults::explaining(evidence), None);
        }

        let Destination { plan, sink, findings, ranks, .. } = destination;
        log::debug!("closing the profile");
        sink.close(|db| {
            let mut mark = db.prepare("UPDATE _processes SET complete = 1 WHERE id = ?")?;
            for id in complete {
                mark.execute([id])?;
            }
            ranks.save(db)?;
            findings.save(db)?;
            request::save(db, &plan)?;
            let run = (
                &plan.command,
                &plan.host,
                plan.start.wall as i64,
                wall_ns.map(|wall_ns| wall_ns as i64),
                exit_status,
                env!("CARGO_PKG_VERSION"),
            );
            db.execute("INSERT INTO _run VALUES (?, ?, ?, ?, ?, ?)", run).map(drop)
        })
        .map_err(|error| BuildError::Write { path: self.path, reason: error.to_string() })?;
        Ok(Saved { has_error: findings.any_error(), kept_all })
    }
}
