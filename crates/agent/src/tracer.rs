//! Passing CUPTI's callbacks, and the session's changes, to the features.

use std::sync::Mutex;

use warplens_causes::{COUNTERS_INCOMPLETE, CUPTI_FAILED};
use warplens_cuda::cupti::{Event, Site};
use warplens_cuda::driver::{Context, Stream};
use warplens_platform::host::monotonic_ns;

use crate::bursts::Bursts;
use crate::calls::CallKind;
use crate::feature::Feature;
use crate::lock;
use crate::own_calls::{is_own, own};
use crate::pool::Pool;
use crate::scopes::Scopes;
use crate::services::Services;
use crate::session::Tracing;

/// The part of a session that exists once CUDA has started.
pub(crate) struct Tracer {
    pub(crate) services: &'static Services,
    pub(crate) features: Vec<&'static dyn Feature>,
    pub(crate) pool: &'static Pool,
    /// Devices with a context that our thread has yet to describe.
    pub(crate) new_devices: Mutex<Vec<u32>>,
    pub(crate) scopes: &'static Scopes,
}

impl Tracer {
    /// Tells every feature of something.
    pub(crate) fn each(&self, tell: impl Fn(&'static dyn Feature)) {
        for &feature in &self.features {
            tell(feature);
        }
    }

    /// A window opens, with a whole budget for bursts.
    pub(crate) fn begin_window(&self) {
        *lock(&self.services.bursts) = Bursts::of(&self.services.session.plan, monotonic_ns());
        self.each(Feature::begin_window);
    }

    /// Takes a callback, on the program's thread.
    pub(crate) fn on(&self, event: &Event<'_>) {
        let Services { session, calls, code, switch, .. } = self.services;
        if matches!(*event, Event::Call(call) if !switch.is_watched(calls.kind(call))) {
            return;
        }
        self.each(|feature| feature.on(event));
        match *event {
            Event::ModuleLoaded(cubin) => code.add(cubin),
            Event::Fatal(ref message) => {
                let seen = format!("CUPTI shut itself down with {message}");
                self.services.report(CUPTI_FAILED.finding().evidence(seen));
            }
            _ if is_own() => {}
            Event::Call(call) => match (calls.kind(call), call.site()) {
                (CallKind::StartProfiler, Site::Exit) => session.requests.call(session, true),
                (CallKind::StopProfiler, Site::Enter) => session.requests.call(session, false),
                _ => {}
            },
            Event::ContextCreated { device, .. } => {
                lock(&self.new_devices).push(device);
                session.journal.wake();
            }
            _ => {}
        }
    }

    /// The process lives on after [`Tracing::finish`], which cannot be undone.
    pub(crate) fn report_resumption(&self) {
        let session = self.services.session;
        if session.plan.needs_counters() || session.plan.hotspots {
            let mut finding = COUNTERS_INCOMPLETE.finding();
            finding.message = "Counters were put away for an `exec` that failed, so the rest of \
                               that process is only traced."
                .into();
            finding.fix =
                vec!["Have the program check that it can run a file before it tries.".into()];
            session.report(finding);
        }
    }
}

impl Tracing for Tracer {
    fn follow_window(&self) {
        if self.services.switch.follow_window() {
            self.each(Feature::switched);
        }
    }

    fn follow_ranges(&self) {
        self.scopes.follow_ranges();
    }

    fn finish(&self) {
        self.each(Feature::finish);
    }

    fn context_id(&self, context: Context) -> Option<u32> {
        own(|| self.services.cupti.context_id(context).ok())
    }

    fn stream_id(&self, stream: Stream) -> Option<u32> {
        let Services { driver, cupti, .. } = self.services;
        own(|| {
            // Only a default stream needs its context, and another may be of any.
            let context =
                if stream.is_default() { driver.current().ok()?? } else { Context::default() };
            cupti.stream_id(context, stream).ok()
        })
    }
}
