//! Names the host's code behind long gaps, with the fix that fits it.

use std::cmp::Reverse;

use foldhash::HashMap;
use warplens_store::read::{HostState, Result};

use super::Stretch;
use super::rules::MIN_SHARE;
use crate::advice::gaps::{Cause, DATA_LOADER, Reason, reasons};
use crate::advice::idle::{Activity, Causes, LONG_GAP_NS};
use crate::advice::origin::Program;
use crate::advice::trace::Op;
use crate::advice::{Item, MIN_SAVING_NS, Rule, percentage};

/// After the first, this many functions are named if each takes this share of the time.
const MAX_OTHERS: usize = 2;
const MIN_SHARE_OF_OTHERS: f64 = 0.02;
const IN_MPI: Cause = Cause::State(HostState::MpiWait);

/// One cause in one function.
struct Culprit<'a> {
    /// Its line with the most time.
    worst: &'a Reason,
    idle_ns: i64,
}

/// Adds what the samples show to the advice on gaps, and gives waits in MPI an item of their own.
pub(super) fn name_host_code(
    items: &mut Vec<Item>,
    (activity, causes): (&Activity<'_>, &Causes<'_>),
    stretch: &Stretch,
    program: Program,
    scale: f64,
) -> Result<()> {
    // With no loop, a gap that comes once may be set-up.
    let recurs = |op: &Op| {
        causes.sites.get(&(op.function, op.variant)).is_some_and(|site| site.gaps.count > 1)
    };
    let is_meant =
        |op: &Op, time| time >= LONG_GAP_NS && (stretch.repeating.is_some() || recurs(op));
    let of_all = reasons(activity, &stretch.span, is_meant)?;
    let (in_mpi, others): (Vec<_>, Vec<_>) =
        culprits(&of_all).into_iter().partition(|it| it.worst.cause == IN_MPI);
    // The advice on gaps must not blame the code behind those that count as launching.
    let is_own = |op: &Op| !causes.absorbed.contains(&(op.function, op.variant));
    let of_own = (!causes.absorbed.is_empty() && items.iter().any(|it| it.rule == Rule::HostGaps))
        .then(|| reasons(activity, &stretch.span, |op, time| is_meant(op, time) && is_own(op)))
        .transpose()?;
    let mut own = culprits(of_own.as_ref().unwrap_or(&of_all));
    own.retain(|it| it.worst.cause != IN_MPI);
    // Iterations in bursts count here: they slow no wait, and may hold the only stalls.
    let length = stretch.length + stretch.avoided;
    let matters = |time: i64| time as f64 >= MIN_SAVING_NS.max(length * MIN_SHARE);
    let whole = if stretch.repeating.is_some() { "each step on average" } else { "the time" };
    let sentences = |culprits: &[Culprit<'_>]| -> Vec<String> {
        let sentence = |(at, it): (usize, &Culprit<'_>)| {
            let share = percentage(it.idle_ns as f64 / length);
            let whole = if at == 0 { format!(" of {whole}") } else { String::new() };
            format!("{share}{whole}: {}.", it.describe())
        };
        culprits.iter().enumerate().map(sentence).collect()
    };

    let total = |culprits: &[Culprit<'_>]| culprits.iter().map(|it| it.idle_ns).sum::<i64>();
    let stands_for = stretch.length * scale;
    if matters(total(&in_mpi)) {
        let waiting = total(&in_mpi) as f64 / length * stands_for;
        let (title, next_step) = in_mpi[0].remedy(program);
        let item = Item::new(Rule::MpiWait, title, next_step);
        items.push(item.seen(sentences(named(&in_mpi, length))).saving(waiting, stands_for));
        if let Some(at) = items.iter().position(|item| item.rule == Rule::HostGaps) {
            let item = items.remove(at);
            if matters(total(&own)) {
                items.push(item.saving(total(&own) as f64 / length * stands_for, stands_for));
            }
        }
    }

    for item in items {
        let culprits = match item.rule {
            Rule::HostGaps => &own,
            Rule::Synchronization if matters(total(&others)) => &others,
            _ => continue,
        };
        let named = named(culprits, length);
        let mut known = named.iter().filter(|it| it.worst.cause != Cause::Unknown);
        let Some(first) = known.next() else { continue };
        if item.rule == Rule::Synchronization {
            item.evidence.push("The host's work in the long gaps takes".to_owned());
            item.evidence.extend(sentences(named));
        } else {
            let (title, first_step) = first.remedy(program);
            item.evidence.splice(0..0, sentences(named));
            if named[0].worst.cause != Cause::Unknown {
                item.title = title;
            }
            let mut steps = vec![first_step];
            for (_, step) in known.filter(|it| !it.is_nameless()).map(|it| it.remedy(program)) {
                if !steps.contains(&step) {
                    steps.push(step);
                }
            }
            item.next_step = format!("{} `--view gaps` has every line.", steps.join(" "));
        }
    }
    Ok(())
}

/// Code of the host's that keeps one rank's GPU idle for longer than another's.
pub(super) struct HostCode {
    pub time: f64,
    pub function: Option<String>,
    pub doing: &'static str,
    pub description: String,
    pub next_step: String,
}

/// The culprit of `own` that most exceeds its time in `usual`.
pub(super) fn excess_host_code(
    own: &[Reason],
    usual: &[Reason],
    program: Program,
) -> Option<HostCode> {
    let usual: HashMap<_, _> =
        culprits(usual).iter().map(|it| (key(it.worst), it.idle_ns)).collect();
    let excess = |it: &Culprit<'_>| it.idle_ns - usual.get(&key(it.worst)).unwrap_or(&0);
    let known = culprits(own).into_iter().filter(|it| it.worst.cause != Cause::Unknown);
    let culprit = known.max_by_key(excess)?;
    Some(HostCode {
        time: excess(&culprit) as f64,
        function: key(culprit.worst).1.and(culprit.worst.frame.as_ref()).map(|it| it.name()),
        doing: culprit.worst.phrase(),
        description: culprit.describe(),
        next_step: culprit.remedy(program).1,
    })
}

/// What the reasons of one culprit share. A lack of cores is one problem, wherever it strikes.
fn key(reason: &Reason) -> (&'static str, Option<[Option<&str>; 3]>) {
    let frame = reason.frame.as_ref().filter(|_| reason.cause != Cause::State(HostState::Runnable));
    (reason.cause.name(), frame.map(|it| it.function_key()))
}

/// The host's own causes by function, longest first.
fn culprits(reasons: &[Reason]) -> Vec<Culprit<'_>> {
    let (mut found, mut places) = (Vec::new(), HashMap::default());
    for worst in reasons.iter().filter(|it| !matches!(it.cause, Cause::CudaCall | Cause::Queued)) {
        let at = *places.entry(key(worst)).or_insert(found.len());
        if at == found.len() {
            found.push(Culprit { worst, idle_ns: 0 });
        }
        found[at].idle_ns += worst.idle_ns;
    }
    found.sort_by_key(|it| Reverse(it.idle_ns));
    found
}

/// Those that are worth a mention.
fn named<'a, 'b>(culprits: &'a [Culprit<'b>], length: f64) -> &'a [Culprit<'b>] {
    let large = culprits.partition_point(|it| it.idle_ns as f64 >= length * MIN_SHARE_OF_OTHERS);
    &culprits[..large.clamp(1, 1 + MAX_OTHERS).min(culprits.len())]
}

impl Culprit<'_> {
    /// Such as "`DataLoader.__next__` waiting for workers, train.py:86 in `main`".
    fn describe(&self) -> String {
        let (worst, doing) = (self.worst, self.worst.phrase());
        let is_one_line = worst.idle_ns >= self.idle_ns / 10 * 9;
        let callee = worst.callee().filter(|_| is_one_line);
        let Some(frame) = &worst.frame else {
            return match (worst.cause, callee) {
                (Cause::Unknown, _) => "unknown, with no sample of the thread".to_owned(),
                (_, Some(callee)) => format!("`{callee}` {doing}, outside your code"),
                (_, None) => format!("{doing}, in code with no name"),
            };
        };
        let function = frame.name();
        let place = frame.place().filter(|_| frame.file.is_some());
        let most = if is_one_line { "" } else { "most of all at " };
        match (callee, place) {
            _ if worst.cause == Cause::State(HostState::Runnable) && !is_one_line => {
                format!("{doing}, most of all in `{function}`")
            }
            (Some(callee), Some(place)) => format!("`{callee}` {doing}, {place} in `{function}`"),
            (Some(callee), None) => format!("`{callee}` {doing}, in `{function}`"),
            (None, Some(place)) => format!("`{function}` {doing}, {most}{place}"),
            (None, None) => format!("`{function}` {doing}"),
        }
    }

    /// Whether its remedy would need the name of a function, and it has none.
    fn is_nameless(&self) -> bool {
        use HostState::{Gc, Gil, Runnable};
        self.worst.frame.is_none()
            && matches!(self.worst.cause, Cause::State(it) if !matches!(it, Gc | Gil | Runnable))
    }

    /// A title, and what to do.
    fn remedy(&self, program: Program) -> (String, String) {
        let worst = self.worst;
        let name =
            worst.frame.as_ref().map_or("the host".to_owned(), |it| format!("`{}`", it.name()));
        let (waits, step) = match worst.cause {
            Cause::Loader => {
                let is_pytorchs = program.uses_pytorch || worst.callee() == Some(DATA_LOADER);
 let step = match (is_pytorchs, worst.state()) {
                    (true, Some(HostState::Running | HostState::File | HostState::Sleep)) => {
                        "Load in other processes: give the `DataLoader` `num_workers` and \
                         `pin_memory=True`."
                    }
                    (true, _) => {
                        "Raise the `DataLoader`'s `num_workers` if there are cores to spare, or make \
                         each sample cheaper to load."
                    }
                    (false, _) => "Load batches ahead and in parallel, or make each cheaper to load.",
                };
                ("for the data loader".to_owned(), step.to_owned())
            }
            Cause::Compilation => {
                let mut step = "Keep shapes and constants the same, or run each variant once before \
                    the loop, so that nothing is compiled in it."
                    .to_owned();
                if program.uses_pytorch {
                    step += " With `torch.compile`, `TORCH_LOGS=recompiles` says why it starts again.";
                }
                ("while code is compiled".to_owned(), step)
            }
            Cause::CudnnPlan => {
                let mut step = "cuDNN makes a plan for each new shape, so pad the sizes that vary \
                    to a few fixed ones."
                    .to_owned();
                if program.uses_pytorch {
                    step += " For attention, `torch.backends.cuda.enable_cudnn_sdp(False)` avoids it.";
                }
                ("while cuDNN plans".to_owned(), step)
            }
            Cause::Checkpoint => (
                "while a checkpoint is saved".to_owned(),
                "Save less often, or copy the state to the host and write it from another thread."
                    .to_owned(),
            ),
            Cause::Logging => (
                "while the host logs".to_owned(),
                "Log once in many steps, or hand the messages to another thread.".to_owned(),
            ),
            Cause::State(HostState::Gc) => (
                "for Python's garbage collector".to_owned(),
                "Call `gc.freeze()` after set-up, so that collections pass over long-lived objects, \
                 and collect less often."
                    .to_owned(),
            ),
            Cause::State(HostState::Gil) => (
                "while another thread holds the GIL".to_owned(),
                "Move the other threads' Python into processes; `--view host` shows what they run."
                    .to_owned(),
            ),
            Cause::State(HostState::Runnable) => (
                "because the host has too few cores".to_owned(),
                "Give the job more cores or CPU quota, or run fewer workers and threads beside it \
                 (`OMP_NUM_THREADS`)."
                    .to_owned(),
            ),
            IN_MPI => (
                "while the host waits in MPI".to_owned(),
                "If another rank is late, `--view gaps` shows what that one does meanwhile: even out \
                 the work. Otherwise overlap the exchange with kernels, through non-blocking calls."
                    .to_owned(),
            ),
            Cause::State(HostState::Running) => (
                format!("while {name} computes"),
                format!(
                    "Make the work in {name} faster, move it to the GPU, or do it while the GPU is busy."
                ),
            ),
            Cause::State(HostState::Sleep) => (
                format!("while {name} sleeps"),
                format!("Remove the sleep in {name}, or wait for the event itself."),
            ),
            Cause::State(HostState::File | HostState::Socket | HostState::Pipe) => (
                format!("for input or output in {name}"),
                format!("Move the input or output in {name} to another thread, or do it less often."),
            ),
            _ => (
                format!("while {name} is {}", worst.phrase()),
                format!("Start what {name} waits for earlier, or queue the GPU's next work first."),
            ),
        };
        (format!("The GPU waits {waits}"), step)
    }
}
