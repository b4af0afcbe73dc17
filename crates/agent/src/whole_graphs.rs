//! Timing each launch of a graph as a whole, which costs far less than timing its nodes.
//!
//! CUPTI does one or the other. It has crashed a program whose graph was launched node by node before
//! whole graphs had ever been traced, so they are traced while any graph is made, and at each
//! graph's first launch. All later switching is done by the thread that is about to launch. Until
//! the first graph they are not traced, since that adds about 2 µs to every other launch.
//!
//! A whole launch writes the times of its nodes over those of the graph's last launch by nodes. That
//! one is left out, unless its records have come by then.

use std::collections::VecDeque;
use std::sync::Mutex;

use foldhash::{HashMap, HashSet};
use warplens_causes::{CUPTI_FAILED, GRAPH_NODES_UNAVAILABLE, WORK_NOT_RECORDED};
use warplens_cuda::cupti::{
    Activity, ActivityKind, ApiCallback, Defect, Event, Kernel, Site, Transfer,
};
use warplens_cuda::driver::Executable;
use warplens_platform::host::monotonic_ns;

use crate::calls::CallKind;
use crate::feature::Feature;
use crate::lock;
use crate::own_calls::{is_own, own};
use crate::services::Services;

/// A burst leaves one for each graph that it met.
const MAX_OVERWRITTEN: usize = 512;

pub(crate) struct WholeGraphs {
    services: &'static Services,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_on: bool,
    /// Whether CUPTI has refused. To ask again would be to switch it on late.
    has_failed: bool,
    /// The calls under way that began with it on.
    holders: HashSet<u32>,
    /// The graphs that have been launched since they were made.
    launched: HashSet<Executable>,
    /// The correlations of launches that were made while recording was off.
    unwanted: HashSet<u32>,
    /// The correlation of each graph's latest launch, if that was by nodes.
    last_by_nodes: HashMap<Executable, u32>,
    /// Those that a whole launch has followed, of which the latest are kept.
    overwritten: VecDeque<u32>,
    nodes: Nodes,
}

/// Whether CUPTI gives the records of nodes when whole graphs are switched off.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Nodes {
    #[default]
    Untried,
    /// They were first asked for at this time.
    Awaited(u64),
    Given,
    /// It does not, and the user has or has not been told.
    Refused {
        is_told: bool,
    },
}

impl Feature for WholeGraphs {
    fn on(&self, event: &Event<'_>) {
        let Event::Call(call) = *event else { return };
        let kind = self.services.calls.kind(call);
        if !matches!(kind, CallKind::GraphLaunch | CallKind::ChangeGraph | CallKind::BeginCapture)
            || is_own()
        {
            return;
        }
        let mut state = lock(&self.state);
        if call.site() == Site::Exit {
            state.holders.remove(&call.correlation());
            self.services.switch.release_burst(call.correlation());
            if let Some((graph, _)) = call.instantiated() {
                state.launched.remove(&graph);
            }
            return;
        }
        let on = match call.graph_launch() {
            Some(launch) => self.is_whole(&mut state, call, launch.graph),
            None => call.changed_graph().is_none() || state.is_on,
        };
        if on {
            state.holders.insert(call.correlation());
        }
        if on || state.holders.is_empty() {
            self.set(&mut state, on);
        }
        if let Some(launch) = call.graph_launch() {
            state.note_launch(launch.graph, call.correlation());
        }
    }

    fn amend(&self, activity: &mut Activity<'_>) -> bool {
        match *activity {
            Activity::Kernel(Kernel { execution, .. })
            | Activity::Transfer(Transfer { execution, .. })
                if execution.graph.is_some() =>
            {
                let mut state = lock(&self.state);
                state.nodes = Nodes::Given;
                return !state.overwritten.contains(&execution.correlation);
            }
            Activity::Graph { execution, .. } => {
                let mut state = lock(&self.state);
                self.judge_nodes(&mut state, execution.start);
                return !state.unwanted.remove(&execution.correlation);
            }
            _ => {}
        }
        true
    }
}

impl State {
    fn note_launch(&mut self, graph: Executable, correlation: u32) {
        if !self.is_on {
            self.last_by_nodes.insert(graph, correlation);
        } else if let Some(last) = self.last_by_nodes.remove(&graph) {
            self.overwritten.truncate(MAX_OVERWRITTEN - 1);
            self.overwritten.push_front(last);
        }
    }
}

impl WholeGraphs {
    /// `None` unless the plan asks for them.
    pub(crate) fn start(services: &'static Services) -> Option<&'static Self> {
        let Services { session, cupti, switch, .. } = services;
        if !session.plan.times_whole_graphs() {
            return None;
        }
        let mut state = State::default();
        if session.plan.whole_graphs || cupti.has(Defect::NodesNeverReturn) {
            state.nodes = Nodes::Refused { is_told: session.plan.whole_graphs };
        }
        let graphs = Self { services, state: Mutex::new(state) };
        switch.watch(&[CallKind::GraphLaunch, CallKind::ChangeGraph, CallKind::BeginCapture]);
        Some(Box::leak(Box::new(graphs)))
    }

    /// Whether the launch that is about to be made should be timed as a whole.
    fn is_whole(&self, state: &mut State, call: ApiCallback<'_>, graph: Executable) -> bool {
        let (window, now) = (&self.services.session.window, monotonic_ns());
        let is_first = state.launched.insert(graph);
        if !window.is_recording(now) {
            if is_first {
                state.unwanted.insert(call.correlation());
            }
            return is_first;
        }
        if state.nodes == (Nodes::Refused { is_told: false }) {
            state.nodes = Nodes::Refused { is_told: true };
            self.services.report(GRAPH_NODES_UNAVAILABLE.finding());
        }
        // If the burst ended during a launch by nodes, that would leave no record of either kind.
        let is_whole = is_first
            || matches!(state.nodes, Nodes::Refused { .. })
            || !self.services.switch.hold_burst(call.correlation());
        if !is_whole && state.nodes == Nodes::Untried && state.holders.is_empty() {
            state.nodes = Nodes::Awaited(now);
        }
        is_whole
    }

    /// Gives up on nodes if none has come, although a much later launch has run to its end.
    fn judge_nodes(&self, state: &mut State, start: u64) {
        const PATIENCE_NS: u64 = 5_000_000_000;
        if let Nodes::Awaited(asked) = state.nodes
            && start > asked + PATIENCE_NS
        {
            state.nodes = Nodes::Refused { is_told: false };
            let seen = "graphs that were launched in the first bursts have no records";
            self.services.report(WORK_NOT_RECORDED.finding().evidence(seen));
        }
    }

    fn set(&self, state: &mut State, on: bool) {
        if state.is_on == on || state.has_failed {
            return;
        }
        match own(|| self.services.cupti.trace(ActivityKind::Graph, on)) {
            Ok(()) => state.is_on = on,
            Err(error) => {
                state.has_failed = true;
                let seen = format!("records of whole graphs: {error}");
                self.services.report(CUPTI_FAILED.finding().evidence(seen));
            }
        }
    }
}
