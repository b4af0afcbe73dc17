//! `warplens nsys start`, `stop`, `cancel`, `shutdown` and `sessions list`.

use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{anyhow, ensure};
use clap::builder::BoolishValueParser;
use warplens_report::printable;
use warplens_store::naming::Pattern;

use super::collection::{self, Collection};
use super::sessions::{self, Session, Sessions};
use super::{NOTE, WARNING, profile_args};
use crate::flags::Other::{self, Noted};
use crate::flags::{Flags, Parsed, usage};
use crate::{Launcher, Order, console, names};

const POLL: Duration = Duration::from_millis(20);
/// How long `shutdown` waits for a program to end.
const TIME_TO_END: Duration = Duration::from_secs(60);
/// The flags of `profile` that `start` takes. The rest are fixed once the program runs.
const FLAGS_OF_START: &str = "session session-new output force-overwrite stats export capture-range \
    nvtx-capture capture-range-end stop-on-range-end";

/// End a collection or a session
#[derive(clap::Parser)]
#[command(name = "warplens nsys", bin_name = "warplens nsys stop|cancel|shutdown")]
pub(super) struct Args {
    /// A name or an id from `sessions list`
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// With `none`, `shutdown` lets the program run on. Any signal means SIGTERM
    #[arg(long, value_name = "SIGNAL")]
    kill: Option<String>,
}

impl Flags for Args {
    const OTHERS: &[Other] = &[Noted(&["--keep=SECONDS"], "the whole collection is saved")];
    const TAKES_PROGRAM: bool = false;
}

/// List the sessions of this user on this machine
#[derive(clap::Parser)]
#[command(name = "warplens nsys", bin_name = "warplens nsys sessions")]
pub(super) struct ListArgs {
    #[arg(value_parser = ["list"])]
    command: String,
    /// With `false`, leaves out the titles
    #[arg(short = 'p', long, value_name = "true|false", value_parser = BoolishValueParser::new())]
    show_header: Option<bool>,
    /// `plain` or `json`
    #[arg(short = 'f', long, value_name = "FORMAT", value_parser = ["plain", "json"])]
    output_format: Option<String>,
}

impl Flags for ListArgs {
    const OTHERS: &[Other] = &[];
    const TAKES_PROGRAM: bool = false;
}

pub(super) fn list(args: &ListArgs, launcher: &dyn Launcher) -> anyhow::Result<u8> {
    let sessions = Sessions::open(launcher)?;
    let mut all = sessions.all();
    all.retain(|session| !sessions.has_ended(session));
    let rows = all.iter().map(|it| {
        let seconds = it.began.elapsed().unwrap_or_default().as_secs();
        let age = format!("{:02}:{:02}", seconds / 60, seconds % 60);
        let launches = u8::from(it.is_launched).to_string();
        [it.id.to_string(), age, it.state().to_owned(), launches, it.name.clone()]
    });
    let mut out = io::stdout();
    if args.output_format.as_deref() == Some("json") {
        let objects = rows.map(|[id, time, state, launch, name]| {
            serde_json::json!({"id": id, "time": time, "state": state, "launch": launch, "name": name})
        });
        writeln!(out, "{}", objects.collect::<serde_json::Value>())?;
        return Ok(0);
    }
    let titles = ["ID", "TIME", "STATE", "LAUNCH", "NAME"].map(str::to_owned);
    let titles = (args.show_header != Some(false) && !all.is_empty()).then_some(titles);
    for [id, time, state, launch, name] in titles.into_iter().chain(rows) {
        writeln!(out, "{id:>16} {time:>12} {state:>27} {launch:>6} {}", printable(&name))?;
    }
    Ok(0)
}

pub(super) fn start(
    mut parsed: Parsed<profile_args::Args>,
    launcher: &dyn Launcher,
) -> anyhow::Result<u8> {
    if !parsed.program.is_empty() {
        return Err(usage("`start` takes no program; give that to `launch`").into());
    }
    parsed.note_idle_except(FLAGS_OF_START, "with `start`; give it to `launch`");
    let Parsed { args, notes, .. } = parsed;
    console::warn(NOTE, &[notes, args.collection_notes()].concat());
    let (sessions, name) =
        (Sessions::open(launcher)?, args.session_name().unwrap_or_else(sessions::unnamed));

    let lock = sessions.lock();
    let mut jobs = sessions.named(&name);
    jobs.retain(|it| !sessions.has_ended(it));
    ensure!(
        jobs.iter().all(|it| it.collection.is_none()),
        "session {name} is collecting already; `nsys stop` saves that"
    );
    let is_waiting = jobs.is_empty();
    if is_waiting {
        ensure!(name.parse::<u32>().is_err(), unknown(&name));
        jobs.push(Session::new(name.clone(), Collection::default()));
    }
    let are_several = jobs.len() > 1;
    for job in &mut jobs {
        let mut collection = args.collection(job.usual.clone())?;
        if args.output.is_some() || !collection.is_named {
            collection.output = name_for(job, &collection, are_several)?;
            collection.is_named = false;
        }
        job.collection = Some(collection);
    }
    jobs.iter().try_for_each(|job| sessions.save(job))?;
    drop(lock);

    if is_waiting {
        console::warn(
            NOTE,
            &[format!("session {name} has no program; recording begins with its `launch`.")],
        );
        return Ok(0);
    }
    let answers = order(&sessions, &jobs, Order::Start, launcher);
    for (job, _) in jobs.iter().zip(&answers).filter(|(_, answer)| answer.is_err()) {
        sessions.update(job.id, |session| session.collection = None)?;
    }
    answers.into_iter().try_for_each(|answer| answer.map(drop)).map(|()| 0)
}

/// The value of `-o` for a job that has another folder and other variables than this command.
/// Several jobs fill in the macros themselves, so that each has its own name.
fn name_for(job: &Session, collection: &Collection, are_several: bool) -> anyhow::Result<String> {
    let escape = |path: &Path| path.to_string_lossy().replace('%', "%%");
    let mut name = collection.output.clone();
    if !are_several {
        let fill = |part: &str| Pattern::parse(part, None, |it| env::var(it).ok());
        let parts = name.split("%i").map(|part| Ok(escape(&fill(part)?.name(1))));
        name = parts.collect::<anyhow::Result<Vec<_>>>()?.join("%i");
    } else if !job.is_rank && !name.contains('%') {
        name = format!("{}.%p", names::stem(&name));
    }
    let name = Path::new(&escape(&path::absolute(".")?)).join(name).to_string_lossy().into_owned();
    if !name.contains('%') {
        let profile = PathBuf::from(names::profile_name(&name));
        let shown = profile.display();
        ensure!(profile.parent().is_some_and(Path::is_dir), "the folder of {shown} does not exist");
        ensure!(
            collection.force || !profile.exists(),
            "{shown} exists; pass `-f true`, or change -o"
        );
    }
    Ok(name)
}

/// A job that is still being prepared is waited for.
fn order(
    sessions: &Sessions,
    jobs: &[Session],
    order: Order,
    launcher: &dyn Launcher,
) -> Vec<anyhow::Result<Option<PathBuf>>> {
    let spool = |job: &Session| loop {
        let Some(job) = sessions.get(job.id).filter(|it| !sessions.has_ended(it)) else {
            return Err(anyhow!("the program of session {} has ended", job.name));
        };
        match job.spool {
            Some(spool) => return Ok(spool),
            None => thread::sleep(POLL),
        }
    };
    match jobs.iter().map(spool).collect::<anyhow::Result<Vec<_>>>() {
        Ok(spools) => launcher.order(&spools, order),
        Err(error) => jobs.iter().map(|_| Err(anyhow!("{error}"))).collect(),
    }
}

fn unknown(name: &str) -> String {
    format!("there is no session {name} here; give --session a name from `nsys sessions list`")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Stop,
    Cancel,
    Shutdown,
}

pub(super) fn end(
    mut parsed: Parsed<Args>,
    ending: Ending,
    launcher: &dyn Launcher,
) -> anyhow::Result<u8> {
    if ending != Ending::Shutdown {
        parsed.note_idle("kill", "without `shutdown`");
    }
    let Parsed { args, notes, .. } = parsed;
    console::warn(NOTE, &notes);
    let (sessions, name) =
        (Sessions::open(launcher)?, args.session.unwrap_or_else(sessions::unnamed));
    let all = sessions.named(&name);
    ensure!(!all.is_empty(), unknown(&name));
    let running: Vec<_> =
        all.iter().filter(|it| it.is_launched && !sessions.has_ended(it)).cloned().collect();
    let collecting: Vec<_> = running.iter().filter(|it| it.collection.is_some()).cloned().collect();
    for job in collecting.iter().filter(|_| ending == Ending::Cancel) {
        sessions
            .update(job.id, |it| it.collection.iter_mut().for_each(|it| it.is_cancelled = true))?;
    }
    let answers = order(&sessions, &collecting, Order::Stop, launcher);
    // A profile that cannot be shown must not keep a shutdown from ending the program.
    let mut shown = Ok(0);
    for (job, answer) in collecting.iter().zip(answers).filter(|_| ending != Ending::Cancel) {
        shown = show_saved(&sessions, job, answer).and(shown);
    }
    if ending == Ending::Stop && collecting.is_empty() {
        // The end of the program or of a capture range came first.
        let generated: Vec<_> = all.iter().flat_map(|it| it.generated.clone()).collect();
        ensure!(
            !generated.is_empty(),
            "session {name} has recorded nothing; see `nsys sessions list`"
        );
        collection::list(&generated, &mut io::stdout())?;
    }
    if ending == Ending::Shutdown && args.kill.as_deref() != Some("none") {
        terminate(&sessions, &running, launcher);
    }
    for session in all.iter().filter(|it| ending == Ending::Shutdown || !it.is_launched) {
        sessions.remove(session.id);
    }
    shown
}

fn show_saved(
    sessions: &Sessions,
    job: &Session,
    answer: anyhow::Result<Option<PathBuf>>,
) -> anyhow::Result<()> {
    // If the end of the program overtook the order, the job is saving the profile all the same.
    let is_saving = || sessions.get(job.id).is_some_and(|it| it.collection.is_some());
    let began = Instant::now();
    while answer.is_err()
        && is_saving()
        && !sessions.has_ended(job)
        && began.elapsed() < TIME_TO_END
    {
        thread::sleep(POLL);
    }
    let finished = sessions.get(job.id).filter(|it| it.collection.is_none());
    match (answer, finished.map(|it| it.generated), &job.collection) {
        (Ok(Some(profile)), files, Some(collection)) => {
            collection.print(&profile, &files.unwrap_or(vec![profile.clone()]))
        }
        (_, Some(files), _) => collection::list(&files, &mut io::stdout()),
        (answer, ..) => answer.map(drop),
    }
}

fn terminate(sessions: &Sessions, jobs: &[Session], launcher: &dyn Launcher) {
    // A job that does not answer has ended by itself, or is named below.
    order(sessions, jobs, Order::End, launcher);
    let began = Instant::now();
    while let Some(job) = jobs.iter().find(|it| !sessions.has_ended(it)) {
        if began.elapsed() > TIME_TO_END {
            let still = format!("the program under process {} has not ended after SIGTERM", job.id);
            return console::warn(WARNING, &[still]);
        }
        thread::sleep(POLL);
    }
}
