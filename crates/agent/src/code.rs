//! What the kernels that the program has loaded can do, from their cubins.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use warplens_cuda::Driver;
use warplens_cuda::cubin::{Abilities, Cubin, RuntimeCall};

use crate::local_memory::LocalMemory;
use crate::lock;
use crate::modules::Modules;

/// Stands for a kernel's name. Kernels of one name share all that is known of any of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CodeId(u64);

impl CodeId {
    /// From a kernel's mangled name, or from whatever tells a graph from all others.
    pub(crate) fn of(name: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Default)]
pub(crate) struct Code {
    /// Whether every cubin is read. A trace needs only those whose kernels launch others.
    reads_all: bool,
    kernels: Mutex<HashMap<CodeId, Abilities>>,
    pub(crate) local_memory: LocalMemory,
    any_launches: AtomicBool,
    outside_memory: OnceLock<&'static str>,
}

impl Code {
    pub(crate) fn new(reads_all: bool) -> Self {
        Self { reads_all, ..Self::default() }
    }

    /// Reads a cubin as it is loaded.
    pub(crate) fn add(&self, cubin: &[u8]) {
        let Some(cubin) = Cubin::parse(cubin) else { return };
        for (name, resources) in cubin.resources() {
            self.local_memory.add(CodeId::of(name), resources);
        }
        if cubin.makes(RuntimeCall::Launch) {
            self.any_launches.store(true, Ordering::Relaxed);
        } else if !self.reads_all {
            return;
        }
        if cubin.makes(RuntimeCall::Heap) {
            self.outside_memory.get_or_init(|| "the device heap");
        } else if cubin.has_managed_variable() {
            self.outside_memory.get_or_init(|| "a managed variable");
        }
        for (name, abilities) in cubin.kernels() {
            let mut kernels = lock(&self.kernels);
            let known = kernels.entry(CodeId::of(name)).or_default();
            *known = known.or(abilities);
        }
    }

    /// Memory that some code uses and a replay cannot put back. Any kernel may hold a pointer to it.
    pub(crate) fn outside_memory(&self) -> Option<&'static str> {
        self.outside_memory.get().copied()
    }

    /// Whether a kernel's code can launch kernels or graphs.
    pub(crate) fn launches_work(&self, name: &std::ffi::CStr) -> bool {
        self.any_launches.load(Ordering::Relaxed)
            && self
                .get(CodeId::of(name.to_string_lossy()))
                .is_some_and(|it| it.runtime_call == Some(RuntimeCall::Launch))
    }

    /// Whether a kernel's code, or that of a kernel which it launches, can wait for anything.
    pub(crate) fn may_wait(&self, id: CodeId) -> bool {
        self.get(id).is_none_or(|it| it.polls || it.runtime_call == Some(RuntimeCall::Launch))
    }

    /// What a kernel that this thread is launching can do; `None` if its code was never shown.
    /// It may walk the stack, so keep the answer.
    pub(crate) fn inspect(&self, driver: &Driver, handle: usize, name: &str) -> Option<Abilities> {
        let id = CodeId::of(name);
        if self.get(id).is_none() {
            // CUDA loads code at its first launch, which is too late.
            let _ = driver.load_function(handle);
        }
        let mut abilities = self.get(id);
        // The blocks of cuBLAS's and cuDNN's kernels may wait for each other, but for nothing else.
        if abilities.is_none_or(|it| it.polls) && Modules::current().calling_library().is_some() {
            let trusted = Abilities { polls: false, ..abilities.unwrap_or_default() };
            lock(&self.kernels).insert(id, trusted);
            abilities = Some(trusted);
        }
        log::debug!("kernel {name:.80}: {abilities:?}");
        abilities
    }

    fn get(&self, id: CodeId) -> Option<Abilities> {
        lock(&self.kernels).get(&id).copied()
    }
}
