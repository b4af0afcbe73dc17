//! Why a rank comes late to collectives, from what it does in the time in which another waits.
//!
//! Between two collectives that they share, both ranks have the same time. Whatever one spends
//! waiting, the other spends idle or computing.

use std::collections::BTreeMap;
use std::ops::Range;

use warplens_store::read::{Intervals, Member, Result, Selection};

use super::communication::Communication;
use super::host_code::excess_host_code;
use crate::advice::gaps::reasons;
use crate::advice::idle::Activity;
use crate::advice::origin::Program;
use crate::advice::trace::Op;
use crate::advice::{duration, percentage};
use crate::output::text::count;
use crate::short_names::short_names;

/// A cause is named if it explains this share of the waiting.
const MIN_SHARE: f64 = 0.25;
/// A clock explains slower kernels if it is lower by this share of what they are slower by.
const MIN_SHARE_OF_CLOCK: f64 = 0.5;
const OWN_GPU: &str = "Give each rank a GPU of its own.";

/// One cause of being late.
pub(super) struct Why {
    /// What follows the rank's name in a title.
    pub clause: String,
    pub evidence: Vec<String>,
    pub next_step: String,
    time: f64,
}

/// What one rank did in the time that the two share.
pub(super) struct Side<'a> {
    name: &'a str,
    member: Member,
    activity: Activity<'a>,
    /// On its own clock.
    span: Range<i64>,
    computing: f64,
    idle: f64,
    /// The part of that in which its next work had been launched.
    queued: f64,
    /// The launches and the time of each kernel that computes.
    kernels: BTreeMap<u32, (f64, f64)>,
}

impl<'a> Side<'a> {
    pub fn new(
        name: &'a str,
        member: Member,
        activity: Activity<'a>,
        span: Range<i64>,
        communication: &Communication<'_>,
    ) -> Self {
        let ops =
            || activity.ops.iter().filter(|op| member.device.is_none_or(|it| it == op.device));
        let own_work = || ops().filter(|op| !communication.includes(op));
        let covered = |ops: &mut dyn Iterator<Item = &Op>| {
            let times: Intervals = ops.map(|op| (op.start, op.end)).collect();
            times.covered_within(span.start, span.end) as f64
        };
        let mut kernels = BTreeMap::<u32, (f64, f64)>::new();
        for op in own_work().filter(|op| span.contains(&op.start)) {
            let Some(function) = op.function else { continue };
            let (launches, time) = kernels.entry(function).or_default();
            *launches += 1.0;
            *time += (op.end - op.start) as f64;
        }
        let computing = covered(&mut own_work());
        let idle = (span.end - span.start) as f64 - covered(&mut ops());
        let (mut queued, mut reach) = (0, span.start);
        for op in ops().take_while(|op| op.start < span.end) {
            let launched = activity.issuer(op).map_or(op.start, |call| call.end);
            queued += (op.start - launched.max(reach)).max(0);
            reach = reach.max(op.end);
        }
        Self { name, member, activity, span, computing, idle, queued: queued as f64, kernels }
    }

    /// The mean clock of its SMs at work in MHz, and the last reason for which that was lowered.
    fn clock(&self, selection: &Selection<'_>) -> Result<Option<(f64, Option<String>)>> {
        let (mut sum, mut readings, mut throttle) = (0.0, 0.0, None);
        selection.each_device_state(|state| {
            let is_meant = Some(state.device) == self.member.device
                && self.span.contains(&state.time_ns)
                && state.is_idle != Some(true);
            if let Some(clock) = state.sm_clock_mhz.filter(|_| is_meant) {
                sum += f64::from(clock);
                readings += 1.0;
                throttle = state.throttled_by().map(str::to_owned).or(throttle.take());
            }
            Ok(())
        })?;
        Ok((sum > 0.0).then(|| (sum / readings, throttle)))
    }
}

/// The causes of `waiting` nanoseconds, the largest first.
pub(super) fn causes(
    late: &Side<'_>,
    other: &Side<'_>,
    waiting: f64,
    program: Program,
) -> Result<Vec<Why>> {
    let mut found = Vec::new();
    let in_turn = if share_gpu(late.member, other.member) {
        (late.queued - other.queued).max(0.0)
    } else {
        0.0
    };
    if in_turn >= waiting * MIN_SHARE {
        found.push(turns(late, other, in_turn));
    }
    let idle = late.idle - other.idle - in_turn;
    if idle >= waiting * MIN_SHARE {
        found.push(host(late, other, idle, program)?);
    }
    if late.computing - other.computing >= waiting * MIN_SHARE {
        found.push(kernels(late, other)?);
    }
    found.sort_by(|a, b| b.time.total_cmp(&a.time));
    Ok(found)
}

pub(super) fn share_gpu(one: Member, other: Member) -> bool {
    one.device.is_some() && one.device == other.device
}

/// The cause of `waiting` nanoseconds where each of two ranks is last about as often. `sharing` is
/// one of them, if they have one GPU.
pub(super) fn common_cause(sharing: Option<&Side<'_>>, waiting: f64) -> Why {
    match sharing.filter(|it| it.queued >= waiting * MIN_SHARE) {
        Some(one) => Why {
            clause: "which changes as they take turns on one GPU".to_owned(),
            evidence: vec![format!(
                "The work of {} had been launched, and waited {} for its turn.",
                one.name,
                duration(one.queued)
            )],
            next_step: OWN_GPU.to_owned(),
            time: one.queued,
        },
        None => Why {
            clause: "which changes from one to the next".to_owned(),
            evidence: Vec::new(),
            next_step:
                "No one rank is slow, so make each step's work alike on all: batch inputs by \
                length, and let ranks log, save and collect garbage in the same steps."
                    .to_owned(),
            time: waiting,
        },
    }
}

/// A collective that waits holds the GPU for the rest of its turn, and so makes the other rank late.
fn turns(late: &Side<'_>, other: &Side<'_>, time: f64) -> Why {
    let evidence = format!(
        "The work of {} had been launched, and waited {} longer for its turn than that of {}.",
        late.name,
        duration(time),
        other.name
    );
    Why {
        clause: format!("which takes turns with {} on one GPU", other.name),
        evidence: vec![evidence],
        next_step: OWN_GPU.to_owned(),
        time,
    }
}

fn host(late: &Side<'_>, other: &Side<'_>, time: f64, program: Program) -> Result<Why> {
    let name = late.name;
    let mut evidence = vec![format!(
        "The GPU of {name} waits for its host {} longer than that of {}.",
        duration(time),
        other.name
    )];
    let [own, usual] = [late, other].map(|it| reasons(&it.activity, &it.span, |_, _| true));
    // Threads of one process are told apart by the GPU that they feed only in their launches.
    let usual = if late.member.process == other.member.process { Vec::new() } else { usual? };
    let code = excess_host_code(&own?, &usual, program).filter(|it| it.time >= time * MIN_SHARE);
    let Some(code) = code else {
        let next_step = format!(
            "Take from the host of {name} the work or the pauses that the others do not have."
        );
        let clause = "whose host launches late".to_owned();
        return Ok(Why { clause, evidence, next_step, time });
    };
    evidence.push(format!("{} of that: {}.", duration(code.time.min(time)), code.description));
    let clause = match code.function {
        Some(function) => format!("whose host is held up in `{function}`"),
        None => format!("whose host is {}", code.doing),
    };
    Ok(Why { clause, evidence, next_step: code.next_step, time })
}

fn kernels(late: &Side<'_>, other: &Side<'_>) -> Result<Why> {
    let (name, time) = (late.name, late.computing - other.computing);
    let selection = late.activity.selection;
    let mut evidence = vec![format!(
        "It computes for {}, and {} for {}.",
        duration(late.computing),
        other.name,
        duration(other.computing)
    )];
    // Each kernel's excess comes from launches that take longer, and from further launches.
    let (mut slower, mut further) = (Vec::new(), Vec::new());
    let mut usual_time = 0.0;
    for (&function, &(launches, own)) in &late.kernels {
        let (usual_launches, usual) = other.kernels.get(&function).copied().unwrap_or_default();
        let (mean, usual_mean) = (own / launches, usual / usual_launches.max(1.0));
        let shared = launches.min(usual_launches);
        usual_time += shared * usual_mean;
        slower.push((shared * (mean - usual_mean), function, mean, usual_mean));
        further.push(((launches - shared) * mean, function, launches, usual_launches));
    }
    let [(slower_time, slowest), (further_time, most)] = [slower, further].map(|all| {
        let total: f64 = all.iter().map(|it| it.0).sum();
        (total, all.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)))
    });
    let names = short_names(&selection.functions);
    let even_out =
        format!("Even out the ranks' work, so that {name} gets no more than the others.");
    if let Some((_, function, launches, usual)) = most.filter(|_| further_time > slower_time) {
        evidence.push(format!(
            "It launches {} {} times, against {}.",
            names[function as usize],
            count(launches as i64),
            count(usual as i64)
        ));
        let clause = "which has more work".to_owned();
        return Ok(Why { clause, evidence, next_step: even_out, time });
    }
    let Some((_, function, mean, usual_mean)) = slowest.filter(|_| slower_time > 0.0) else {
        let clause = "which spends longer in copies".to_owned();
        return Ok(Why { clause, evidence, next_step: even_out, time });
    };
    let slowdown = slower_time / usual_time.max(1.0);
    evidence.push(format!(
        "The same kernels take {} longer there: {} takes {}, against {}.",
        percentage(slowdown),
        names[function as usize],
        duration(mean),
        duration(usual_mean)
    ));
    if let Some(((clock, throttle), (usual, _))) =
        late.clock(selection)?.zip(other.clock(selection)?)
        && usual / clock - 1.0 >= slowdown * MIN_SHARE_OF_CLOCK
    {
        let reason = throttle.map(|it| format!(", throttled by {it}")).unwrap_or_default();
        evidence.push(format!("Its SMs run at {clock:.0} MHz{reason}, against {usual:.0} MHz."));
        let next_step = format!(
            "Check the cooling, the power limit and the clock settings of the GPU of {name}, or \
             move the rank to another."
        );
        return Ok(Why {
            clause: "whose GPU has a lower clock".to_owned(),
            evidence,
            next_step,
            time,
        });
    }
    let next_step = format!(
        "If {name} gets larger inputs, even them out. If not, look for another process on its GPU, \
         or move it to another."
    );
    Ok(Why { clause: "whose kernels are slower".to_owned(), evidence, next_step, time })
}
