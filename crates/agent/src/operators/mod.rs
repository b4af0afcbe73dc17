//! The PyTorch operator, module and line behind each call of CUDA, and `--memory`.
//!
//! PyTorch's callbacks slow every operator, so they are on only in [bursts](crate::bursts), and
//! while a graph is being captured: its nodes keep their owners for every launch to come.

mod ids;
mod library;

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use warplens_cuda::cupti::{ApiCallback, Event, Site};
use warplens_platform::host::monotonic_ns;
use warplens_pytorch::{PyTorch, Work};
use warplens_spool::Record;
use warplens_spool::owners::{Block, BlockEvent, Ownership};
use warplens_spool::record::Burst;

use self::ids::Ids;
use self::library::Library;
use crate::bursts::{Coverage, Turn};
use crate::calls::CallKind;
use crate::captures::Captures;
use crate::feature::Feature;
use crate::lock;
use crate::own_calls::is_own;
use crate::services::Services;

/// What a burst is charged for each operator, and for each call of CUDA. Most of the first is spent
/// inside PyTorch, where it cannot be timed, so these are estimates from a training step.
const OPERATOR_COST_NS: u64 = 2000;
const CALL_COST_NS: u64 = 3000;

thread_local! {
    /// The owner of the call that this thread is in, which any node that it makes gets too.
    static OWNER: Cell<Option<u32>> = const { Cell::new(None) };
}

pub(crate) struct Operators {
    services: &'static Services,
    library: Library,
    state: Mutex<State>,
    /// A copy of the state's, for callbacks.
    is_on: AtomicBool,
    captures: Captures,
    owns_nodes: AtomicBool,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct State {
    is_on: Option<bool>,
    /// When the open burst began.
    burst: Option<u64>,
    has_finished: bool,
}

#[derive(Default)]
struct Seen {
    ids: Ids,
    coverage: Coverage,
    uncharged_calls: u64,
}

impl Feature for Operators {
    fn on(&'static self, event: &Event<'_>) {
        let session = self.services.session;
        match *event {
            _ if is_own() => {}
            Event::Call(call) => self.on_call(call),
            Event::NodeCreated { node, .. } => {
                if let Some(owner) = OWNER.get()
                    && session.control_poller.admits_node(session)
                {
                    self.owns_nodes.store(true, Relaxed);
                    self.write(Ownership::Node { node, owner });
                }
            }
            Event::NodeCloned { node, original }
                if self.owns_nodes.load(Relaxed) && session.control_poller.admits_node(session) =>
            {
                session.journal.add(&Record::GraphNodeCloned { node, original });
            }
            _ => {}
        }
    }

    fn tick(&'static self) {
        self.library.look(self.services, |block| self.on_block(block));
        self.library.check_layout(self.services);
        self.update();
    }

    fn switched(&self) {
        self.update();
    }

    /// PyTorch may be gone by now, so its callbacks are left as they are.
    fn finish(&'static self) {
        self.library.check_layout(self.services);
        let mut state = lock(&self.state);
        state.has_finished = true;
        self.mark_burst(&mut state, false);
    }
}

impl Operators {
    /// `None` unless operators are traced.
    pub(crate) fn start(services: &'static Services) -> Option<&'static Self> {
        if !services.session.plan.trace.operators {
            return None;
        }
        let operators: &Self = Box::leak(Box::new(Self {
            services,
            library: Library::default(),
            state: Mutex::default(),
            is_on: AtomicBool::new(false),
            captures: Captures::default(),
            owns_nodes: AtomicBool::new(false),
            seen: Mutex::default(),
        }));
        operators.tick();
        Some(operators)
    }

    fn on_call(&self, call: ApiCallback<'_>) {
        let kind = self.services.calls.kind(call);
        match (kind, call.site()) {
            (CallKind::BeginCapture, Site::Exit) if call.succeeded() => {
                self.captures.begin();
                self.update();
            }
            (CallKind::EndCapture, Site::Exit) => self.captures.end(),
            (_, Site::Enter) if kind.is_traced_by_default() && self.is_on.load(Relaxed) => {
                let work = if kind == CallKind::KernelLaunch { Work::Kernel } else { Work::Call };
                let owner = self.owner(work);
                OWNER.set(owner.filter(|_| kind != CallKind::GraphLaunch && self.captures.any()));
                if let Some(owner) = owner.filter(|_| self.is_recording()) {
                    self.write(Ownership::Call { correlation: call.correlation(), owner });
                }
            }
            _ => OWNER.set(None),
        }
    }

    fn on_block(&self, block: Block) {
        if self.services.session.is_current() && self.is_recording() {
            let is_wanted = block.event != BlockEvent::Free;
            let owner = is_wanted.then(|| self.owner(Work::Block)).flatten();
            self.write(Ownership::Block(Block { owner, ..block }));
        }
    }

    fn owner(&self, work: Work) -> Option<u32> {
        self.library.get()?.attribute(work, |found| {
            let mut seen = lock(&self.seen);
            let [site, owner] = seen.ids.of(&self.services.session.journal, &found);
            seen.coverage.add(site);
            seen.uncharged_calls += 1;
            owner
        })
    }

    /// Switches callbacks on or off, as the window, the captures and the bursts now ask.
    fn update(&self) {
        let Some(torch) = self.library.get() else { return };
        let mut state = lock(&self.state);
        if state.has_finished {
            return;
        }
        let is_recording = self.is_recording();
        let on = is_recording && self.is_due(torch) || self.captures.any();
        if state.is_on != Some(on) {
            log::debug!("switching operators {}", if on { "on" } else { "off" });
            lock(&self.seen).coverage = Coverage::default();
            self.is_on.store(on, Relaxed);
            torch.observe(on);
            let kinds = [CallKind::WORK, CallKind::WAITS].concat();
            if on {
                self.services.switch.watch(&kinds);
            } else if state.is_on.is_some() {
                self.services.switch.unwatch(&kinds);
            }
            state.is_on = Some(on);
        }
        self.mark_burst(&mut state, on && is_recording);
    }

    /// Charges what has been seen, and asks whether a burst is open.
    fn is_due(&self, torch: &PyTorch) -> bool {
        if self.services.session.plan.all_detail {
            return true;
        }
        let (mut seen, mut bursts) = (lock(&self.seen), lock(&self.services.bursts));
        let calls = std::mem::take(&mut seen.uncharged_calls);
        let cost = torch.take_count() * OPERATOR_COST_NS + calls * CALL_COST_NS;
        seen.coverage.charge(cost);
        bursts.charge(cost);
        if self.services.session.plan.light {
            if bursts.operators != Turn::Skipped {
                let is_whole = seen.coverage.is_whole();
                bursts.operators = if is_whole { Turn::Offered } else { Turn::Unfinished };
            }
            return bursts.operators != Turn::Skipped;
        }
        bursts.is_open(monotonic_ns(), seen.coverage.is_whole())
    }

    fn mark_burst(&self, state: &mut State, is_open: bool) {
        let now = monotonic_ns();
        let (start, end) = match state.burst {
            None if is_open => (now, None),
            Some(start) if !is_open => (start, Some(now)),
            _ => return,
        };
        state.burst = is_open.then_some(start);
        self.services.session.journal.add(&Record::Burst(Burst {
            detail: "operators",
            start,
            end,
        }));
    }

    fn is_recording(&self) -> bool {
        self.services.session.window.is_open(monotonic_ns())
    }

    fn write(&self, record: Ownership<'_>) {
        self.services.session.journal.add(&Record::Ownership(record));
    }
}
