//! `--light`: the trace itself takes its turns from [`bursts`](crate::bursts).
//!
//! Between bursts the window rests, so every other feature is off as it is in a pause.
//!
//! Ranks wait for one another, so bursts at different times would add up. A burst therefore begins
//! only as the wall clock passes a multiple of a power of two, which like ranks agree on.

use std::hash::BuildHasher;
use std::sync::Mutex;

use foldhash::fast::FixedState;
use warplens_cuda::cupti::{Activity, ApiCallback, Event, Kernel, Site, Transfer};
use warplens_platform::host::{monotonic_ns, wall_ns};

use crate::bursts::{Bursts, Coverage, MIN_LENGTH_NS, Turn};
use crate::calls::CallKind;
use crate::captures::Captures;
use crate::feature::Feature;
use crate::lock;
use crate::own_calls::{is_own, own};
use crate::services::Services;

/// What tracing added to a training step for each of its launches, and to a graph for each node.
const LAUNCH_COST_NS: u64 = 6000;
const NODE_COST_NS: u64 = 1200;
/// It also slowed a kernel of short blocks by 6%, so one part in this many of a burst is ours.
const SLOWING_DIVISOR: u64 = 10;
const LAUNCHES: [CallKind; 3] = [CallKind::KernelLaunch, CallKind::GraphLaunch, CallKind::Transfer];
const ALLOCATIONS: [CallKind; 5] = [
    CallKind::Allocate,
    CallKind::AllocateManaged,
    CallKind::Pin,
    CallKind::Remap,
    CallKind::EndContext,
];

pub(crate) struct Light {
    services: &'static Services,
    captures: Captures,
    duty: Mutex<Duty>,
}

impl Feature for Light {
    fn on(&self, event: &Event<'_>) {
        let Event::Call(call) = *event else { return };
        if is_own() {
            return;
        }
        let kind = self.services.calls.kind(call);
        self.captures.follow(kind, call);
        if LAUNCHES.contains(&kind) && call.site() == Site::Enter {
            lock(&self.duty).add_launch(place(call));
        } else if ALLOCATIONS.contains(&kind) {
            own(|| self.services.switch.follow_allocation(call.site()));
        }
    }

    fn amend(&self, activity: &mut Activity<'_>) -> bool {
        if let Activity::Kernel(Kernel { execution, .. })
        | Activity::Transfer(Transfer { execution, .. }) = activity
            && execution.graph.is_some()
        {
            lock(&self.duty).nodes += 1;
        }
        true
    }

    fn tick(&'static self) {
        let (session, now) = (self.services.session, monotonic_ns());
        if !session.window.is_recording(now) {
            return self.begin_window();
        }
        // CUPTI is left alone during a capture, which much else would invalidate.
        if self.captures.any() {
            return;
        }
        let is_open = lock(&self.duty).is_open(&mut lock(&self.services.bursts), now);
        session.window.rest(!is_open);
        if let Some(tracing) = session.tracing.get() {
            tracing.follow_window();
        }
    }

    /// Whatever switches recording on, it begins with a burst.
    fn begin_window(&self) {
        let (session, now) = (self.services.session, monotonic_ns());
        *lock(&self.duty) = Duty::new(now, wall_ns());
        *lock(&self.services.bursts) = Bursts::of(&session.plan, now);
        session.window.rest(false);
    }

    fn finish(&self) {
        self.services.switch.mark_end();
    }
}

impl Light {
    /// `None` unless the run is light.
    pub(crate) fn start(services: &'static Services) -> Option<&'static Self> {
        if !services.session.plan.light {
            return None;
        }
        let switch = &services.switch;
        switch.watch(&[CallKind::BeginCapture, CallKind::EndCapture]);
        switch.watch(&ALLOCATIONS);
        switch.watch_for_trace(&LAUNCHES);
        let duty = Mutex::new(Duty::new(monotonic_ns(), wall_ns()));
        Some(Box::leak(Box::new(Self { services, captures: Captures::default(), duty })))
    }
}

/// What tells one launch of an iteration from the others.
fn place(call: ApiCallback<'_>) -> u32 {
    let kernel = call.kernel_launch().map(|launch| launch.function);
    let graph = call.graph_launch().map(|launch| launch.graph);
    FixedState::default().hash_one((call.id(), kernel, graph)) as u32
}

/// What the bursts have seen and cost. It is told the time, as the scheduler is.
struct Duty {
    /// `None` between bursts.
    burst: Option<OpenBurst>,
    ended_bursts: u64,
    /// How long the last burst worked.
    last_length: u64,
    /// What has yet to be charged. The records of nodes come late, often after their burst.
    launches: u64,
    nodes: u64,
    charged_until: u64,
    /// How far the wall clock is ahead of the monotonic one.
    wall_offset: u64,
}

#[derive(Default)]
struct OpenBurst {
    coverage: Coverage,
    /// When it first saw a launch. Until then it costs nothing, and has learnt nothing.
    working_since: Option<u64>,
}

impl Duty {
    fn new(now: u64, wall: u64) -> Self {
        Self {
            burst: Some(OpenBurst::default()),
            ended_bursts: 0,
            last_length: 0,
            launches: 0,
            nodes: 0,
            charged_until: now,
            wall_offset: wall.wrapping_sub(now),
        }
    }

    fn add_launch(&mut self, place: u32) {
        if let Some(burst) = &mut self.burst {
            burst.coverage.add(place);
            self.launches += 1;
        }
    }

    /// Charges what has been seen, and gives whether a burst should be open now.
    fn is_open(&mut self, bursts: &mut Bursts, now: u64) -> bool {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.charged_until, now));
        bursts.charge(std::mem::take(&mut self.nodes) * NODE_COST_NS);
        if let (Some(burst), launches @ 1..) = (&mut self.burst, std::mem::take(&mut self.launches))
        {
            bursts.charge(elapsed.min(launches * LAUNCH_COST_NS + elapsed / SLOWING_DIVISOR));
            burst.working_since.get_or_insert(now - elapsed);
        }
        let period = bursts.rest_ns().next_power_of_two();
        if self.burst.is_none() && now.wrapping_add(self.wall_offset) % period >= elapsed {
            return false;
        }

        let length = self.burst.as_ref().and_then(|it| it.working_since).map_or(0, |it| now - it);
        // Like layers launch like kernels, so only operators can tell how long an iteration is.
        let least = match bursts.operators {
            Turn::Skipped if self.ended_bursts > 1 => self.last_length.max(MIN_LENGTH_NS),
            Turn::Skipped | Turn::Offered => MIN_LENGTH_NS,
            Turn::Unfinished => u64::MAX,
        };
        let is_covered =
            length >= least && self.burst.as_ref().is_some_and(|it| it.coverage.is_whole());
        let is_open = bursts.is_open(now, is_covered);
        if is_open {
            self.burst.get_or_insert_default();
        } else if self.burst.take().is_some() {
            (self.ended_bursts, self.last_length) = (self.ended_bursts + 1, length);
            // Operators slow the host, so every other burst gives timings without them.
            let is_theirs = self.ended_bursts.is_multiple_of(2);
            bursts.operators = if is_theirs { Turn::Offered } else { Turn::Skipped };
        }
        is_open
    }
}

#[cfg(test)]
mod tests {
    use warplens_spool::Plan;

    use super::*;

    const TICK: u64 = 50_000_000;

    /// A loop, with its time untraced and traced.
    struct Program {
        launches: u32,
        nodes: u64,
        times: [u64; 2],
    }

    /// As they were measured on an H100.
    const STEP: Program = Program { launches: 274, nodes: 0, times: [14_700_000, 16_300_000] };
    const DECODING: Program = Program { launches: 1, nodes: 105, times: [265_000, 386_000] };
    const STORM: Program = Program { launches: 1, nodes: 0, times: [3030, 4250] };
    const SHORT_KERNELS: Program = Program { launches: 1, nodes: 120, times: [120_000, 240_000] };

    /// The percentage that it adds to so many seconds, and when each later burst began, both by a
    /// wall clock that reads `wall` at the start.
    fn run(program: &Program, seconds: u64, wall: u64) -> (f64, Vec<u64>) {
        let plan = Plan { light: true, ..Plan::default() };
        let (mut duty, mut bursts) = (Duty::new(0, wall), Bursts::of(&plan, 0));
        let (mut now, mut done, mut is_open, mut starts) = (0, 0, true, Vec::new());
        while done < seconds * 1_000_000_000 {
            let time = program.times[usize::from(is_open)];
            let iterations = TICK.div_ceil(time);
            if is_open {
                let places = (0..program.launches).cycle();
                for place in places.take((iterations * u64::from(program.launches)) as usize) {
                    duty.add_launch(place);
                }
                duty.nodes += iterations * program.nodes;
            }
            (now, done) = (now + iterations * time, done + iterations * program.times[0]);
            if !std::mem::replace(&mut is_open, duty.is_open(&mut bursts, now)) && is_open {
                starts.push(wall + now);
            }
        }
        ((now - done) as f64 * 100.0 / done as f64, starts)
    }

    #[test]
    fn the_measured_programs_are_slowed_by_under_two_percent() {
        for program in [STEP, DECODING, STORM, SHORT_KERNELS] {
            for seconds in [10, 120] {
                let (added, starts) = run(&program, seconds, 0);
                assert!((0.1..2.0).contains(&added), "{added}% of {:?}", program.times);
                assert!(starts.len() as u64 >= seconds / 40, "{starts:?}");
            }
        }
    }

    #[test]
    fn ranks_that_start_apart_have_their_bursts_together() {
        let [(_, first), (_, second)] = [0, 1_234_567_890].map(|wall| run(&STEP, 120, wall));
        let is_shared = |start: &&u64| second.iter().any(|it| it.abs_diff(**start) < 2 * TICK);
        let shared = first.iter().filter(is_shared).count();
        assert!(shared > 10 && shared + 2 >= first.len(), "{first:?} {second:?}");
    }

    #[test]
    fn a_burst_waits_for_work_and_then_ends() {
        let plan = Plan { light: true, ..Plan::default() };
        let (mut duty, mut bursts) = (Duty::new(0, 0), Bursts::of(&plan, 0));
        assert!((1..=2000).all(|tick| duty.is_open(&mut bursts, tick * TICK)));
        let mut work = |tick: &u64| {
            (0..10_000).for_each(|_| duty.add_launch(1));
            duty.is_open(&mut bursts, tick * TICK)
        };
        assert_eq!((2001..3000).take_while(&mut work).count(), 3);
    }
}
