//! Says so when the GPU does work that CUPTI gives no record of.
//!
//! Some such work shows in the program's code or calls. For the rest, every launch that succeeded
//! must have a record by the end of its window.

mod ledger;

use std::collections::BTreeSet;
use std::sync::Mutex;

use warplens_causes::{Finding, Severity, WORK_NOT_RECORDED};
use warplens_cuda::cupti::{Activity, ApiCall, Defect, Event, Kernel};
use warplens_names::demangle;
use warplens_platform::host::monotonic_ns;

use self::ledger::{Entry, Ledger, Unmatched};
use crate::calls::CallKind;
use crate::feature::Feature;
use crate::lock;
use crate::own_calls::is_own;
use crate::services::Services;
use crate::spans::Spans;

/// Graph nodes that are made this close together count as one capture.
const CAPTURE_GAP_NS: u64 = 1000;
/// Driver 565, the first that reports the bodies of conditional nodes.
const CUDA_12_7: u32 = 12_070;
const MAX_LAUNCHERS_NAMED: usize = 4;

pub(crate) struct Unrecorded {
    services: &'static Services,
    /// When launches ran nothing or may have missed the last flush: in captures, and at the end.
    excused: Mutex<Spans>,
    /// Why the bodies of conditional nodes may have no records, if the program has any.
    conditional: Mutex<Option<&'static str>>,
    window: Mutex<Window>,
}

/// What one window's records have shown.
#[derive(Default)]
struct Window {
    ledger: Ledger,
    /// The kernels that can launch work, by their mangled names.
    launchers: BTreeSet<String>,
    has_graphs: bool,
    /// The bodies of conditional nodes have no correlation, and may be all that a graph has.
    has_bodies: bool,
    decompressions: u64,
}

impl Unrecorded {
    /// `None` unless kernels are traced.
    pub(crate) fn start(services: &'static Services) -> Option<&'static Self> {
        let (excused, conditional, window) = Default::default();
        let is_wanted = services.session.plan.trace.kernels;
        is_wanted.then(|| &*Box::leak(Box::new(Self { services, excused, conditional, window })))
    }

    fn note_call(&self, window: &mut Window, call: &ApiCall) {
        let kind = self.services.calls.get(call.api, call.id).map(|known| known.kind);
        let entry = match kind.filter(|_| call.result == 0) {
            Some(CallKind::KernelLaunch) => Entry::KernelCall,
            Some(CallKind::GraphLaunch) => Entry::GraphCall,
            Some(CallKind::Decompress) => return window.decompressions += 1,
            _ => return,
        };
        let (start, end) = (call.start, call.end);
        if !self.services.switch.was_off(start, end) && !lock(&self.excused).overlap(start, end) {
            window.ledger.add(entry, call.correlation);
        }
    }

    fn note_conditional_node(&self, now: u64) {
        let Services { cupti, driver, switch, .. } = self.services;
        let why = if cupti.has(Defect::SkipsConditionalBodies) {
            "they need CUPTI 12.8 or later"
        } else if driver.version().is_ok_and(|version| version < CUDA_12_7) {
            "they need driver 565 or later"
        } else if switch.was_off(now, now) {
            "one was made while recording was off, and its loop may show only one iteration"
        } else {
            return;
        };
        *lock(&self.conditional) = Some(why);
    }
}

impl Feature for Unrecorded {
    fn on(&self, event: &Event<'_>) {
        if let (&Event::NodeCreated { is_conditional, .. }, false) = (event, is_own()) {
            let mut excused = lock(&self.excused);
            let now = monotonic_ns();
            excused.add(now - CAPTURE_GAP_NS, now);
            drop(excused);
            if is_conditional {
                self.note_conditional_node(now);
            }
        }
    }

    fn amend(&self, activity: &mut Activity<'_>) -> bool {
        let mut window = lock(&self.window);
        match &*activity {
            Activity::Kernel(Kernel { execution, name, .. }) => {
                window.ledger.add(Entry::Work, execution.correlation);
                window.has_graphs |= execution.graph.is_some();
                window.has_bodies |= execution.graph.is_some() && execution.correlation == 0;
                if let Some(name) = name.filter(|name| self.services.code.launches_work(name))
                    && window.launchers.len() < MAX_LAUNCHERS_NAMED
                {
                    window.launchers.insert(name.to_string_lossy().into_owned());
                }
            }
            Activity::Transfer(it) => window.ledger.add(Entry::Work, it.execution.correlation),
            Activity::Graph { execution, .. } => {
                window.ledger.add(Entry::Work, execution.correlation);
            }
            Activity::ApiCall(call) => self.note_call(&mut window, call),
            Activity::Allocation(_) | Activity::Migration(_) | Activity::GreenContext { .. } => {}
        }
        true
    }

    fn finish(&self) {
        lock(&self.excused).add(monotonic_ns(), u64::MAX);
    }

    fn end_window(&self) {
        let mut window = std::mem::take(&mut *lock(&self.window));
        let report = |severity, seen: String, step: &str| {
            let finding: Finding = WORK_NOT_RECORDED.finding().severity(severity).evidence(seen);
            self.services.session.report(finding.first_try(step));
        };
        let Unmatched { kernels, graphs } = window.ledger.take_unmatched();
        if kernels > 0 {
            let seen = format!("kernel launches that succeeded and have no record: {kernels}");
            report(Severity::Warning, seen, "Try a newer CUPTI: `warplens cupti install`.");
        }
        if graphs > 0 && !window.has_bodies {
            let seen = format!("graph launches that succeeded and have no record: {graphs}");
            report(
                Severity::Note,
                seen,
                "A graph with no kernel, copy or memset has nothing to record.",
            );
        }
        for name in &window.launchers {
            let name = demangle(name).bare;
            let seen = format!(
                "{name} can launch kernels or graphs from the GPU, which CUPTI does not report"
            );
            report(Severity::Warning, seen, "To time such work, launch it from the host.");
        }
        if let Some(why) = lock(&self.conditional).filter(|_| window.has_graphs || graphs > 0) {
            let seen = format!("the bodies of conditional graph nodes may be missing: {why}");
            report(
                Severity::Warning,
                seen,
                "Record from the program's start, with CUPTI 12.8 or later.",
            );
        }
        if window.decompressions > 0 {
            let seen = format!("batches for the decompression engine: {}", window.decompressions);
            report(Severity::Warning, seen, "`--view api` shows the calls that queued them.");
        }
    }
}
