//! Living inside someone else's process.

use std::ffi::CStr;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem, panic};

use super::signals::Signals;
pub use crate::shared::EndHooks;

/// The name of the agent's threads, by which the launcher knows a process that is recording, and
/// the shim a thread that must not wait for a flush.
pub const THREAD_NAME: &str = "warplens-agent";

/// The signals that our threads block: all that could be meant for the program. A blocked fault
/// would end the process at once, and hide the signal that the program was already dying of.
fn program_signals() -> Signals {
    Signals::of((1..=libc::SIGRTMAX()).filter(|it| ![libc::SIGSEGV, libc::SIGBUS].contains(it)))
}

/// Starts the agent's thread. It never takes a signal that was meant for the program.
pub fn spawn_thread(work: impl FnOnce() + Send + 'static) -> io::Result<thread::Thread> {
    let mask = program_signals().block();
    let spawned = thread::Builder::new().name(THREAD_NAME.to_owned()).spawn(work);
    mask.restore();
    Ok(spawned?.thread().clone())
}

/// Does `work` with a table of descriptors of its own. The program may close descriptors that it
/// does not own and reuse their numbers, which would send our writes to its files.
pub fn with_private_descriptors(mut work: impl FnMut() + Send) {
    let isolated = || {
        leave_descriptors();
        work();
    };
    let mask = program_signals().block();
    // A scope would wait by parking the caller, which uses up a wake that is meant for it.
    // SAFETY: the thread is joined at once, so it does not outlive what it borrows.
    let ended = unsafe { thread::Builder::new().spawn_unchecked(isolated) }.map(JoinHandle::join);
    mask.restore();
    match ended {
        Ok(Ok(())) => {}
        Ok(Err(payload)) => panic::resume_unwind(payload),
        Err(_) => work(),
    }
}

/// Gives the calling thread, which must be a new one of ours, an empty table of descriptors.
pub(super) fn leave_descriptors() -> bool {
    // SAFETY: only this thread's table is emptied. Linux before 5.9 refuses, and changes nothing.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 }
}

/// Gives a new thread of ours that is to keep descriptors open a table of its own, on old kernels
/// too. Returns whether it could; if not, the thread must end.
pub fn own_descriptors() -> bool {
    if leave_descriptors() {
        return true;
    }
    // SAFETY: this thread gets a copy of the table.
    let is_copied = unsafe { libc::unshare(libc::CLONE_FILES) } == 0;
    let folder = format!("/proc/self/task/{}/fd", super::host::thread_id());
    let Some(Ok(entries)) = is_copied.then(|| fs::read_dir(folder)) else { return false };
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    for copy in entries.flatten().filter_map(number).collect::<Vec<_>>() {
        // SAFETY: the program's own stays open. A copy that stayed would keep a pipe from ending.
        unsafe { libc::close(copy) };
    }
    true
}

/// Does `write`, which then fails at the file size limit or a closed pipe, where the signal would
/// otherwise end the program. It is safe in a signal handler.
pub fn without_write_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let mask = Signals::of([libc::SIGXFSZ, libc::SIGPIPE]).block();
    let result = write();
    let raised = match result.as_ref().err().and_then(io::Error::raw_os_error) {
        Some(libc::EFBIG) => Some(libc::SIGXFSZ),
        Some(libc::EPIPE) => Some(libc::SIGPIPE),
        _ => None,
    };
    if let Some(signal) = raised {
        Signals::of([signal]).take(Duration::ZERO);
    }
    mask.restore();
    result
}

/// Standard error without the standard library's lock, which a forked child may find taken.
pub(crate) fn stderr() -> io::Result<File> {
    Ok(io::stderr().as_fd().try_clone_to_owned()?.into())
}

/// Has `hook` called by `exit` and `quick_exit`, before the hooks that are already there.
pub fn on_exit(hook: extern "C" fn()) {
    unsafe extern "C" {
        safe fn atexit(hook: extern "C" fn()) -> i32;
        safe fn at_quick_exit(hook: extern "C" fn()) -> i32;
    }
    atexit(hook);
    at_quick_exit(hook);
}

/// Has `hook` called in the child of every `fork`.
pub fn on_fork(hook: extern "C" fn()) {
    // SAFETY: the agent is never unloaded, so the hook stays valid.
    unsafe { libc::pthread_atfork(None, None, Some(hook)) };
}

/// Does something brief while no thread can fork. A lock that it takes is then never copied into a
/// child, where no thread would release it.
pub fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    static HELD: AtomicBool = AtomicBool::new(false);
    extern "C" fn acquire() {
        while HELD.swap(true, Ordering::Acquire) {
            std::thread::yield_now();
        }
    }
    extern "C" fn release() {
        HELD.store(false, Ordering::Release);
    }

    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the agent is never unloaded, so the hooks stay valid.
        unsafe { libc::pthread_atfork(Some(acquire), Some(release), Some(release)) };
    });
    acquire();
    let result = work();
    release();
    result
}

/// The preloaded library that sees `_exit`, `exec` and fatal signals.
#[derive(Clone, Copy, Debug)]
pub struct Shim {
    attach: extern "C" fn(&'static EndHooks),
    guard_signals: extern "C" fn(),
}

impl Shim {
    /// The shim, if it is in this process.
    pub fn find() -> Option<Self> {
        /// # Safety
        ///
        /// `F` is the function's pointer type.
        unsafe fn function<F>(name: &CStr) -> Option<F> {
            // SAFETY: the name is a C string, and the caller vouches for the type.
            unsafe {
                let found = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
                (!found.is_null()).then(|| mem::transmute_copy(&found))
            }
        }
        // SAFETY: the fields have the signatures that the shim defines.
        unsafe {
            Some(Self {
                attach: function(c"warplens_shim_attach")?,
                guard_signals: function(c"warplens_shim_guard_signals")?,
            })
        }
    }

    /// Has the hooks called around `_exit` and `exec` in this process.
    pub fn attach(self, hooks: &'static EndHooks) {
        (self.attach)(hooks);
    }

    /// Has the hooks called before a signal's default action ends this process.
    pub fn guard_signals(self) {
        (self.guard_signals)();
    }

    /// As [`Self::guard_signals`], in a process that so far only annotates.
    pub fn guard_before_cuda(self) {
        self.guard_signals();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn work_with_private_descriptors_does_not_use_up_a_wake() {
        const DEADLINE: Duration = Duration::from_secs(30);
        let began = Instant::now();
        thread::current().unpark();
        with_private_descriptors(|| thread::sleep(Duration::from_millis(20)));
        thread::park_timeout(DEADLINE);
        assert!(began.elapsed() < DEADLINE, "the wait ran out");
    }
}
