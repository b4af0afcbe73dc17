//! Why a thread was not launching, from its state and the libraries in its stack.

use warplens_store::read::{HostFrame, HostStack, HostState, state_word};

/// A reason for the GPU to be idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Loader,
    Compilation,
    /// cuDNN chooses or compiles its kernel for a new shape.
    CudnnPlan,
    Checkpoint,
    Logging,
    /// No more is known than the thread's state.
    State(HostState),
    CudaCall,
    /// The work had been submitted, and had not begun.
    Queued,
    Unknown,
}

pub(in crate::advice) const DATA_LOADER: &str = "DataLoader.__next__";

/// A part of the path of a source file or a library, and a part of a function's name.
type Sign = (&'static str, &'static str);

const COMPILATION: &[Sign] = &[
    ("/torch/_dynamo/convert_frame.py", "compile"),
    ("/torch/_inductor/compile_fx.py", "compile"),
    ("/torch/_inductor/runtime/triton_heuristics.py", "autotune_to_one_config"),
    ("/torch/utils/cpp_extension.py", ""),
    ("/triton/compiler/compiler.py", "compile"),
    ("/triton/runtime/autotuner.py", "_bench"),
    ("/jax/_src/compiler.py", ""),
    ("/numba/core/compiler", ""),
    ("/cupy/cuda/compiler.py", ""),
    ("/libnvrtc", ""),
    ("/libnvJitLink", ""),
    ("/libnvidia-ptxjitcompiler", ""),
];
const CUDNN_PLAN: &[Sign] = &[("/libcudnn", "cudnnBackendFinalize")];
const CHECKPOINT: &[Sign] = &[
    ("/torch/serialization.py", "save"),
    ("/torch/distributed/checkpoint/", "save"),
    ("/safetensors/", "save"),
    ("/orbax/checkpoint/", "save"),
    ("/numpy/lib/", "save"),
    ("-packages/", "save_checkpoint"),
    ("-packages/", "save_pretrained"),
    ("/libhdf5", "H5Dwrite"),
];
const LOADER: &[Sign] = &[
    ("/torch/utils/data/", ""),
    ("-packages/torchdata/", ""),
    ("-packages/datasets/", ""),
    ("-packages/webdataset/", ""),
    ("-packages/grain/", ""),
    ("/nvidia/dali/", ""),
    ("/tensorflow/python/data/", ""),
];
const LOGGING: &[Sign] = &[
    ("/logging/__init__.py", ""),
    ("/torch/utils/tensorboard/", ""),
    ("-packages/tensorboardX/", ""),
    ("-packages/wandb/", "log"),
    ("-packages/mlflow/", "log"),
    ("-packages/loguru/", ""),
    ("-packages/tqdm/", "refresh"),
    ("/libspdlog", ""),
    ("/libglog", ""),
];

impl Cause {
    pub fn of(state: HostState, stack: &HostStack) -> Self {
        use HostState::{Gc, Gil, MpiWait, Runnable};
        // These strike any code, so the code is not to blame.
        if matches!(state, Gc | Gil | MpiWait | Runnable) {
            return Self::State(state);
        }
        // Loaders and compilers call the user's code and log, and are still the cause.
        let kinds = [
            (Self::CudnnPlan, CUDNN_PLAN),
            (Self::Compilation, COMPILATION),
            (Self::Checkpoint, CHECKPOINT),
            (Self::Loader, LOADER),
            (Self::Logging, LOGGING),
        ];
        let found = kinds.iter().find(|(_, signs)| stack.frames.iter().any(|it| shows(it, signs)));
        found.map_or(Self::State(state), |it| it.0)
    }

    /// Whether the thread may have been busy launching, which recording makes slower.
    pub fn may_be_launching(self) -> bool {
        matches!(self, Self::State(HostState::Running) | Self::CudaCall | Self::Unknown)
    }

    /// Its name in the `gaps` view, which is stable.
    pub fn name(self) -> &'static str {
        match self {
            Self::Loader => "loader",
            Self::Compilation => "compilation",
            Self::CudnnPlan => "cudnn_plan",
            Self::Checkpoint => "checkpoint",
            Self::Logging => "logging",
            Self::State(state) => state_word(state),
            Self::CudaCall => "cuda_call",
            Self::Queued => "queued",
            Self::Unknown => "unknown",
        }
    }

    /// What the thread was doing, given the state that it was mostly in.
    pub fn phrase(self, state: Option<HostState>) -> &'static str {
        match self {
            Self::Loader if state == Some(HostState::Running) => "preparing data",
            Self::Loader if state == Some(HostState::File) => "reading data",
            Self::Loader if state == Some(HostState::Sleep) => "asleep in the loader",
            Self::Loader => "waiting for workers",
            Self::Compilation => "compiling",
            Self::CudnnPlan => "planning in cuDNN",
            Self::Checkpoint => "saving a checkpoint",
            Self::Logging => "logging",
            Self::State(HostState::Running) => "running",
            Self::State(HostState::Runnable) => "waiting for a core",
            Self::State(HostState::Gc) => "collecting garbage",
            Self::State(HostState::Gil) => "waiting for the GIL",
            Self::State(HostState::CudaWait) => "in a CUDA wait",
            Self::State(HostState::MpiWait) => "waiting in MPI",
            Self::State(HostState::Sleep) => "asleep",
            Self::State(HostState::File) => "waiting for a file",
            Self::State(HostState::Socket) => "waiting for a socket",
            Self::State(HostState::Pipe) => "waiting for a pipe",
            Self::State(HostState::Lock) => "waiting for a lock",
            Self::State(HostState::Child) => "waiting for a child process",
            Self::State(HostState::Blocked) => "blocked",
            Self::CudaCall => "in a CUDA call",
            Self::Queued => "work was queued",
            Self::Unknown => "unknown",
        }
    }
}

/// What the user's line had called. Frames have no class, and a progress bar may wrap the loader.
pub(super) fn callee(stack: &HostStack) -> Option<String> {
    let next = [("/torch/utils/data/dataloader.py", "__next__")];
    if stack.inside().iter().any(|frame| shows(frame, &next)) {
        return Some(DATA_LOADER.to_owned());
    }
    stack.callee().map(|frame| frame.name())
}

fn shows(frame: &HostFrame, signs: &[Sign]) -> bool {
    let [function, file, module] = frame.function_key().map(Option::unwrap_or_default);
    let is_sign = |&(path, name): &Sign| {
        (file.contains(path) || module.contains(path)) && function.contains(name)
    };
    signs.iter().any(is_sign)
}
