//! Counters for the kernels of CUDA graphs.
//!
//! CUPTI cannot tell the kernels of a graph launch apart. So we keep a copy of each graph and,
//! when one of its kernels is due for a pass, launch the copy's nodes one by one and have the
//! driver launch an empty graph in place of the program's. A graph that cannot be run that way is
//! measured whole.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use warplens_causes::{AGENT_FAILED, Finding, GRAPH_NOT_SPLIT};
use warplens_counters::planner::{Action, Role};
use warplens_cuda::Driver;
use warplens_cuda::cupti::{ApiCallback, Event, GraphLaunch};
use warplens_cuda::driver::{Context, Executable, Graph, GraphCopy, Node};

use super::kernels::{Kernel, Kernels};
use super::{Counting, State};
use crate::code::CodeId;
use crate::lock;
use crate::waiters::{Waiter, Waiters};

/// After this many launches with nothing to measure, a graph whose kernels all have results is
/// left alone. It takes a few to see whether its kernels need a result for each place.
const QUIET_LAUNCHES: u32 = 4;

thread_local! {
    /// The node that each node became in the graph that this thread is instantiating.
    static CLONES: RefCell<HashMap<u64, u64>> = RefCell::default();
    /// Where our own test launch should be redirected to.
    static TEST_REDIRECT: Cell<Option<Executable>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(super) struct Graphs {
    known: HashMap<Executable, Known>,
    /// Each context's empty graph; `None` if its driver does not let a launch be redirected.
    empty: HashMap<Context, Option<Executable>>,
    instantiated: u64,
    /// Whether the process has made a graph for kernels to launch, which only a graph's may do.
    has_device_launch: bool,
}

struct Known {
    whole: Kernel,
    /// What its trial clears.
    code: CodeId,
    kernels: Vec<Kernel>,
    has_gate: bool,
    has_copy: bool,
    /// Or why it cannot be split.
    split: Result<Split, &'static str>,
    quiet_launches: u32,
}

struct Split {
    id: u32,
    copy: GraphCopy,
    is_chain: bool,
    /// For each node that is a kernel, that kernel and its node id.
    kernels: Vec<Option<(Kernel, u64)>>,
}

/// The graph and node of each kernel that we launched for a graph, by correlation and in order.
#[derive(Default)]
pub(super) struct NodeLabels(Mutex<HashMap<u32, VecDeque<(u32, u64)>>>);

impl NodeLabels {
    pub(super) fn next(&self, correlation: u32) -> Option<(u32, u64)> {
        let mut all = lock(&self.0);
        let label = all.get_mut(&correlation)?.pop_front();
        all.retain(|_, labels| !labels.is_empty());
        label
    }
}

pub(super) fn note_clone(node: u64, original: u64) {
    let _ = CLONES.try_with(|clones| clones.borrow_mut().insert(original, node));
}

pub(super) fn on_own_event(event: &Event<'_>) {
    if let (Event::Call(call), Some(graph)) = (event, TEST_REDIRECT.get()) {
        call.redirect_graph_launch(graph);
    }
}

impl Graphs {
    /// Keeps up with a call that has made, changed or destroyed an executable graph.
    pub(super) fn follow(
        &mut self,
        counting: &Counting,
        kernels: &mut Kernels,
        call: ApiCallback<'_>,
    ) {
        let clones = CLONES.try_with(RefCell::take).unwrap_or_default();
        if let Some((executable, graph)) = call.instantiated() {
            self.known.remove(&executable);
            self.instantiated += 1;
            self.has_device_launch |= counting.services.driver.is_for_device_launch(executable);
            let code = CodeId::of(self.instantiated);
            let known = describe(counting, kernels, executable, graph, code, &clones);
            self.known.extend(known.map(|known| (executable, known)));
        } else if let Some(executable) = call.changed_graph() {
            if call.function().to_bytes().ends_with(b"Destroy") {
                self.known.remove(&executable);
            } else if let Some(known) = self.known.get_mut(&executable) {
                known.split = Err("the program updates it between launches");
            }
        }
    }
}

impl Graphs {
    /// What a launch is, if it may wait for later work.
    pub(super) fn waiter(&self, waiters: &Waiters, launch: GraphLaunch) -> Option<Waiter> {
        let known = self.known.get(&launch.graph);
        let communicates = known.is_some_and(|known| known.whole.communicates);
        let mut code = Vec::new();
        if let Some(known) = known.filter(|_| !communicates) {
            let uncleared: Vec<_> =
                known.kernels.iter().filter_map(|it| it.uncleared(waiters)).collect();
            if waiters.is_cleared(known.code) || uncleared.is_empty() && !known.has_gate {
                return None;
            }
            code.push(known.code);
            // In any other graph, a kernel may have finished thanks to one beside it.
            if known.split.as_ref().is_ok_and(|split| split.is_chain) {
                code.extend(uncleared);
            }
        }
        Some(Waiter {
            name: "a CUDA graph".into(),
            stream: launch.stream,
            code,
            communicates,
            calls_host: known.is_none_or(|known| known.has_gate),
        })
    }
}

fn describe(
    counting: &Counting,
    kernels: &mut Kernels,
    executable: Executable,
    graph: Graph,
    code: CodeId,
    clones: &HashMap<u64, u64>,
) -> Option<Known> {
    let (driver, cupti) = (&counting.services.driver, counting.services.cupti);
    let contents = driver.graph_contents(graph).ok()?;
    let all: Vec<_> = contents.kernels.iter().map(|it| kernels.of_node(counting, it)).collect();
    let mut whole = Kernel::whole_graph(executable, &all);
    // The kernels in the body of a conditional node cannot be listed.
    whole.admitted |= contents.has_gate && counting.selector.admits_any_name();
    let mut split = || {
        let copy = driver.copy_graph(graph, cupti).ok()??;
        let kernels = copy.nodes.iter().map(|node| {
            let id = node.original_id.map_or(0, |id| clones.get(&id).copied().unwrap_or(id));
            node.kernel.as_ref().map(|kernel| (kernels.of_node(counting, kernel), id))
        });
        let (id, is_chain) = (cupti.graph_id(executable).ok()?, copy.is_chain());
        Some(Split { id, kernels: kernels.collect(), is_chain, copy })
    };
    let split = match (whole.communicates, whole.admitted) {
        (true, _) => Err("it holds communication kernels, so it was not measured at all"),
        (_, false) => Err("none of its kernels is selected"),
        _ => split().ok_or("it holds nodes other than kernels, copies and memsets"),
    };
    let (has_gate, has_copy) = (contents.has_gate, contents.has_copy);
    Some(Known { whole, code, kernels: all, has_gate, has_copy, split, quiet_launches: 0 })
}

/// How to switch graphs off in the framework that the command or the graph's kernels name.
fn eager_route(command: &str, kernels: &[Kernel]) -> Option<&'static str> {
    let has = |part| kernels.iter().any(|kernel| kernel.name.contains(part));
    // SGLang borrows kernels from vLLM, and both are built on PyTorch.
    if command.contains("sglang") || has("sglang") {
        Some("In SGLang, pass `--disable-cuda-graph`.")
    } else if command.contains("vllm") || has("vllm") {
        Some("In vLLM, pass `--enforce-eager`.")
    } else {
        has("triton_poi_").then_some("Call torch.compile without `reduce-overhead`.")
    }
}

pub(super) fn launch(
    counting: &Counting,
    state: &mut State,
    call: ApiCallback<'_>,
    launch: GraphLaunch,
    is_waiter: bool,
) {
    counting.close_passes(state);
    let Some(mut known) = state.graphs.known.remove(&launch.graph) else { return };
    if known.has_copy {
        counting.copies.note_on_device();
    }
    if known.quiet_launches < QUIET_LAUNCHES {
        match splittable(counting, state, &known, call.context(), launch) {
            Ok((split, empty)) => {
                let settled = run_split(counting, state, call, launch, split, empty, is_waiter);
                known.quiet_launches = if settled { known.quiet_launches + 1 } else { 0 };
            }
            Err(why) => {
                let mut planned =
                    state.kernels.plan(counting, &known.whole, call, launch.stream, None);
                let is_selected = planned.role != Role::Unselected;
                if is_selected || known.whole.admitted && known.whole.communicates {
                    let finding = counting.suggest_quick(GRAPH_NOT_SPLIT.finding().evidence(why));
                    let step = eager_route(&counting.services.session.plan.command, &known.kernels);
                    state
                        .results
                        .report_once(counting, step.into_iter().fold(finding, Finding::first_try));
                }
                // Its kernels' values come first, and then those of the whole.
                planned.barrier |= is_selected
                    && counting.falls_back
                    && state.owed.note((call.context(), planned.key), false);
                if is_selected
                    && let Some((profiler, results)) = state.admit(
                        counting,
                        call.context(),
                        slice::from_mut(&mut planned),
                        is_waiter,
                    )
                {
                    profiler.before(counting, results, planned, None, launch.stream);
                }
            }
        }
    }
    state.graphs.known.insert(launch.graph, known);
}

/// The graph's nodes and the empty graph to launch in its place, or why it must run whole.
fn splittable<'a>(
    counting: &Counting,
    state: &mut State,
    known: &'a Known,
    context: Context,
    launch: GraphLaunch,
) -> Result<(&'a Split, Executable), &'static str> {
    let (split, driver) = (known.split.as_ref().map_err(|&why| why)?, &counting.services.driver);
    if state.graphs.has_device_launch {
        return Err(
            "the program launches graphs from the GPU, which only a graph's kernels can do",
        );
    }
    let mut contexts = split.copy.nodes.iter().filter_map(|node| node.kernel.as_ref()?.context);
    if contexts.any(|its_own| its_own != context) || driver.is_green(launch.stream) {
        return Err("its kernels may run in another context than its stream's");
    }
    let may_wait = |kernel: &Kernel| kernel.uncleared(&state.waiters).is_some();
    if counting.avoids_waiters() && !split.is_chain && known.kernels.iter().any(may_wait) {
        return Err("its branches run side by side, and a kernel in one may wait for another");
    }
    let empty = state.graphs.empty.entry(context).or_insert_with(|| empty_graph(driver));
    Ok((split, empty.ok_or("this driver does not let us run it in parts")?))
}

/// Returns whether there was nothing to measure, and never will be.
fn run_split(
    counting: &Counting,
    state: &mut State,
    call: ApiCallback<'_>,
    launch: GraphLaunch,
    split: &Split,
    empty: Executable,
    is_waiter: bool,
) -> bool {
    let (context, correlation) = (call.context(), call.correlation());
    let plan = |(kernel, node): &(Kernel, u64)| {
        state.kernels.plan(counting, kernel, call, launch.stream, Some(*node))
    };
    let mut planned: Vec<_> = split.kernels.iter().flatten().map(plan).collect();
    let Some((profiler, results)) = state.admit(counting, context, &mut planned, is_waiter) else {
        return false;
    };

    // The planner is pure, so it can be asked about the whole graph before anything runs.
    let mut planned = planned.into_iter();
    let foresee = |node: &Node| {
        let launch = node.kernel.as_ref().and_then(|_| planned.next())?;
        Some(profiler.foresee(counting, results, launch, split.copy.arguments(node)))
    };
    let steps: Vec<_> =
        split.copy.nodes.iter().map(foresee).map(Option::unwrap_or_default).collect();
    let ending = profiler.foresee_barrier();
    if !steps.iter().flatten().flatten().any(|action| matches!(action, Action::Open(_))) {
        profiler.apply(
            counting,
            results,
            steps.into_iter().flatten().flatten().chain(ending).collect(),
        );
        let mut kernels = split.kernels.iter().flatten().filter(|(kernel, _)| kernel.admitted);
        let uncounted = counting.services.session.plan.selection.count.is_none();
        return uncounted && kernels.all(|(kernel, _)| profiler.has_result(kernel.key));
    }

    for (done, [before, after]) in steps.into_iter().enumerate() {
        profiler.apply(counting, results, before);
        let label = split.kernels[done].as_ref().map(|&(_, node)| (split.id, node));
        if label.is_some() {
            profiler.make_ready(counting, correlation, launch.stream);
        }
        let label = label.filter(|_| counting.services.switch.records_kernels());
        lock(&counting.labels.0).entry(correlation).or_default().extend(label);
        if let Err(error) = split.copy.launch(&split.copy.nodes[done], launch.stream) {
            // The program's work comes first: the driver runs the rest as a graph.
            profiler.fail(
                counting,
                GRAPH_NOT_SPLIT
                    .finding()
                    .evidence(format!("one of its nodes would not run alone: {error}")),
            );
            match split.copy.remainder(done) {
                Ok(rest) => call.redirect_graph_launch(rest),
                Err(error) => counting.report(
                    AGENT_FAILED
                        .finding()
                        .evidence(format!("the first {done} nodes of a graph ran twice: {error}")),
                ),
            }
            return true;
        }
        profiler.apply(counting, results, after);
    }
    profiler.apply(counting, results, ending);
    call.redirect_graph_launch(empty);
    false
}

/// Proves that a launch can be redirected: two graphs set a flag each, and the second must win.
fn empty_graph(driver: &'static Driver) -> Option<Executable> {
    let flags: &[AtomicBool; 2] = Box::leak(Box::default());
    let [launched, redirected] = flags.each_ref().map(|flag| driver.trivial_graph(Some(flag)).ok());
    TEST_REDIRECT.set(redirected);
    let started = launched.map(|graph| driver.launch_aside(graph));
    TEST_REDIRECT.set(None);
    started?.ok()?;
    let ran = || flags.iter().position(|flag| flag.load(Ordering::Acquire));
    let winner = (0..2000).find_map(|_| {
        ran().or_else(|| {
            thread::sleep(Duration::from_millis(1));
            None
        })
    });
    (winner? == 1).then(|| driver.trivial_graph(None).ok())?
}
