//! Starting CUPTI, the features and the agent's thread, inside `cuInit`.

use std::sync::{Mutex, OnceLock};

use warplens_causes::{
    AGENT_FAILED, CUPTI_FAILED, EXIT_UNGUARDED, Finding, HOST_SAMPLES_INCOMPLETE, NO_DRIVER,
};
use warplens_cuda::Driver;
use warplens_cuda::cupti::{Api, Event, Subscriber, Subscription, client};
use warplens_platform::guest;
use warplens_platform::host::monotonic_ns;
use warplens_spool::record::CudaStarted;
use warplens_spool::{Batch, Record};

use crate::bursts::Bursts;
use crate::calls::{CallKind, Calls};
use crate::clients::Clients;
use crate::code::Code;
use crate::connect::{Connection, connect};
use crate::counting::Counting;
use crate::details::Details;
use crate::feature::Feature;
use crate::hotspots::Hotspots;
use crate::light::Light;
use crate::migrations::Migrations;
use crate::own_calls::is_own;
use crate::pm_sampling::PmSampling;
use crate::pool::Pool;
use crate::quick::Quick;
use crate::requests::Requests;
use crate::scopes::Scopes;
use crate::services::Services;
use crate::session::{Session, Tracing};
use crate::switch::Switch;
use crate::tracer::Tracer;
use crate::unrecorded::Unrecorded;
use crate::waits::Waits;
use crate::whole_graphs::WholeGraphs;
use crate::{ending, flusher};

/// Every feature that the plan wants, in the order in which they see each event.
fn start_features(
    services: &'static Services,
    scopes: &'static Scopes,
    subscription: Subscription,
) -> Vec<&'static dyn Feature> {
    if cfg!(windows) && services.session.plan.trace.host {
        services
            .report(HOST_SAMPLES_INCOMPLETE.finding().evidence("nothing is sampled on Windows"));
    }
    let counting = Counting::start(services);
    let all: [Option<&'static dyn Feature>; _] = [
        #[cfg(target_os = "linux")]
        crate::operators::Operators::start(services).map(|it| it as _),
        // First, so that no other sees the records that it drops.
        Some(Clients::start(services, subscription)),
        Light::start(services).map(|it| it as _),
        // Before the counters, which may point a graph launch at another graph.
        Details::start(services).map(|it| it as _),
        // Before them too, to borrow a launch.
        Hotspots::start(services, counting).map(|it| it as _),
        counting.map(|it| it as _),
        PmSampling::start(services).map(|it| it as _),
        Quick::start(services).map(|it| it as _),
        Migrations::start(services).map(|it| it as _),
        Waits::start(services).map(|it| it as _),
        #[cfg(target_os = "linux")]
        crate::host::HostSampling::start(services).map(|it| it as _),
        Some(scopes),
        Unrecorded::start(services).map(|it| it as _),
        // After that, for which the nodes that it drops did come.
        WholeGraphs::start(services).map(|it| it as _),
    ];
    all.into_iter().flatten().collect()
}

/// CUPTI's subscriber. Subscribing is how a copy is tried, so it exists before the tracer does.
#[derive(Default)]
struct Listener(OnceLock<&'static Tracer>);

impl Subscriber for Listener {
    fn on(&self, event: Event<'_>) {
        if let Some(tracer) = self.0.get().filter(|tracer| tracer.services.session.is_current()) {
            tracer.on(&event);
        }
    }

    fn is_calling(&self) -> bool {
        is_own()
    }
}

/// Starts to trace, unless the process has tried before.
pub(crate) fn start_cuda(session: &'static Session) {
    if !session.claim_cuda_start() {
        return;
    }
    log::debug!("starting to trace");
    let listener: &Listener = Box::leak(Box::default());
    match build(session, listener).and_then(|tracer| begin(tracer, listener)) {
        Ok(()) => log::debug!("tracing has started"),
        Err(finding) => {
            client::stand_aside();
            session.report(finding);
        }
    }
    // A process that is killed at once has then still said that it was recording.
    session.journal.write(&Batch::default());
}

/// Runs inside `cuInit`, so it asks nothing of the driver but its version.
fn build(
    session: &'static Session,
    listener: &'static Listener,
) -> Result<&'static Tracer, Finding> {
    let driver = Driver::load().map_err(|it| NO_DRIVER.finding().evidence(it.to_string()))?;
    let driver_version = driver.version().ok();
    let connection = connect(session, driver_version, listener);
    let cupti = connection.as_ref().ok().map(|connection| connection.cupti);
    session.journal.write_now(&Record::CudaStarted(CudaStarted {
        driver_version,
        cupti_path: cupti.map(|cupti| cupti.path().display().to_string()),
        cupti_version: cupti.and_then(|cupti| cupti.version().ok()),
    }));
    let Connection { cupti, subscription } = connection?;

    let calls: &Calls = Box::leak(Box::new(Calls::list(cupti)));
    if calls.ids(Api::Driver, |_| true).next().is_none() {
        let seen = "cuptiGetCallbackName named no function, so no call or wait is recorded";
        session.report(CUPTI_FAILED.finding().evidence(seen));
    }
    let pool = Box::leak(Box::new(Pool::new(cupti, &session.journal, session.plan.live)));
    cupti
        .start_tracing(monotonic_ns, pool)
        .map_err(|it| CUPTI_FAILED.finding().evidence(it.to_string()))?;
    let switch = Switch::new(session, cupti, calls, subscription);
    if Requests::follows_calls(&session.plan) {
        switch.watch(&[CallKind::StartProfiler, CallKind::StopProfiler]);
    }
    let bursts = Mutex::new(Bursts::of(&session.plan, monotonic_ns()));
    let code = Code::new(session.plan.counters.is_some() || session.plan.hotspots);
    let services =
        Box::leak(Box::new(Services { session, driver, cupti, calls, switch, code, bursts }));
    let scopes = Scopes::start(services);
    let features = start_features(services, scopes, subscription);
    let new_devices = Mutex::default();
    Ok(Box::leak(Box::new(Tracer { services, features, pool, new_devices, scopes })))
}

fn begin(tracer: &'static Tracer, listener: &Listener) -> Result<(), Finding> {
    let session = tracer.services.session;
    listener.0.get_or_init(|| tracer);
    session.tracing.get_or_init(|| tracer);
    if session.ranges.any_opened() {
        tracer.follow_ranges();
    }
    session.control_poller.follow(session, || {}, || {});
    tracer.follow_window();

    let thread = guest::spawn_thread(move || flusher::run(tracer))
        .map_err(|it| AGENT_FAILED.finding().evidence(format!("no thread could start: {it}")))?;
    session.journal.hand_to(thread);
    ending::hook(session.shim);
    match session.shim {
        Some(shim) => shim.guard_signals(),
        None => session.report(EXIT_UNGUARDED.finding()),
    }
    Ok(())
}
