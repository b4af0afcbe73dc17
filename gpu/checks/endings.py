"""However the program ends, its finished work is kept and nothing about it changes."""

import os
import select
import signal
import time
from functools import partial

from harness.case import Case, check
from harness.profile import Profile

FINISHED = {"finished": 100}
WITH_LATER = {"finished": 100, "later": 30}


def orderly(ending: str, status: int, kernels: dict[str, int], case: Case) -> None:
    profile = case.trace(case.cuda("endings", "idle", ending), status=status).profile
    case.equal("kernels", profile.kernel_counts(), kernels)
    case.expect_no_notes(profile)


check("endings/return")(partial(orderly, "return", 0, FINISHED))
check("endings/exit")(partial(orderly, "exit", 3, FINISHED))
check("endings/_exit")(partial(orderly, "_exit", 4, FINISHED))
check("endings/exec")(partial(orderly, "exec", 0, WITH_LATER))
check("endings/failed-exec")(partial(orderly, "failed-exec", 0, WITH_LATER))


@check("endings/ctrl-c")
def ctrl_c(case: Case) -> None:
    run = case.start_trace(case.cuda("endings", "idle", "signal"))
    run.fact("ready")
    os.killpg(run.pid, signal.SIGINT)
    case.finish(run, status=-signal.SIGINT)
    case.equal("kernels", run.profile.kernel_counts(), FINISHED)


@check("endings/sigterm")
def sigterm(case: Case) -> None:
    run = case.start_trace(case.cuda("endings", "idle", "signal"))
    os.kill(int(run.fact("ready")), signal.SIGTERM)
    case.finish(run, status=128 + signal.SIGTERM)
    case.equal("kernels", run.profile.kernel_counts(), FINISHED)


@check("endings/sigterm-passed-on-and-handled")
def sigterm_handled(case: Case) -> None:
    run = case.start_trace(case.cuda("endings", "idle", "handler"))
    run.fact("ready")
    os.kill(run.pid, signal.SIGTERM)
    case.finish(run, status=7)
    case.equal("kernels", run.profile.kernel_counts(), WITH_LATER)


@check("endings/sigkill")
def sigkill(case: Case) -> None:
    run = case.start_trace(case.cuda("endings", "idle", "sigkill"))
    case.finish(run, status=128 + signal.SIGKILL, findings=["data-not-flushed"], complete=False)
    case.equal("kernels", run.profile.kernel_counts(), FINISHED)


# Each comes right after the last kernel, before any periodic flush.
check("endings/abort")(partial(orderly, "abort", 128 + signal.SIGABRT, FINISHED))
check("endings/segfault")(partial(orderly, "segfault", 128 + signal.SIGSEGV, FINISHED))
check("endings/stack-overflow")(partial(orderly, "overflow", 128 + signal.SIGSEGV, FINISHED))
check("endings/one-shot-handler")(partial(orderly, "one-shot", 128 + signal.SIGSEGV, FINISHED))
check("endings/sent-sigsegv")(partial(orderly, "sent-segv", 128 + signal.SIGSEGV, FINISHED))
check("endings/sent-sigbus")(partial(orderly, "sent-bus", 128 + signal.SIGBUS, FINISHED))


@check("endings/other-signals", slow=True)
def other_signals(case: Case) -> None:
    for name in ("QUIT", "ILL", "TRAP", "BUS", "FPE", "XFSZ", "PROF", "IO", "PWR", "SYS", "RTMIN"):
        number = signal.Signals[f"SIG{name}"]
        run = case.start_trace(case.cuda("endings", "idle", "signal"))
        os.kill(int(run.fact("ready")), number)
        case.finish(run, status=128 + number)
        case.equal(f"kernels after {number.name}", run.profile.kernel_counts(), FINISHED)


@check("endings/crash-in-the-driver")
def crash_in_the_driver(case: Case) -> None:
    # The driver may hold a lock that the flush needs. The process must end all the same.
    run = case.start_trace(case.cuda("endings", "idle", "in-driver"))
    case.equal("exit status", run.wait(), 128 + signal.SIGSEGV)
    case.expect_findings(run.profile, [], tolerated=["data-not-flushed"])
    case.between("seconds to end", run.ended - int(run.fact("ending")) / 1e9, 0, 10)
    if "data-not-flushed" in run.profile.causes():
        case.note("the flush was blocked")
    else:
        case.equal("kernels", run.profile.kernel_counts(), FINISHED)


def deep_queue(ending: str, status: int, case: Case) -> None:
    program = case.cuda("endings", "queue", ending)
    run = case.trace(program, status=status, findings=["work-unfinished"])
    kernels = run.profile.kernel_counts()
    case.equal("earlier kernels", kernels.get("finished"), 100)
    case.between("queued kernels", kernels.get("queued"), int(run.fact("queued_finished")), 499)
    too_short = "kernels WHERE name = 'queued' AND end_ns - start_ns < 19e6"
    case.equal("queued kernels shorter than their 20 ms", run.profile.count(too_short), 0)


check("endings/deep-queue")(partial(deep_queue, "return", 0))
check("endings/deep-queue-_exit")(partial(deep_queue, "_exit", 4))
check("endings/deep-queue-abort")(partial(deep_queue, "abort", 128 + signal.SIGABRT))


def spinning_kernel(ending: str, status: int, case: Case) -> None:
    # Side by side, so that the check takes 20 s at worst.
    program = case.cuda("endings", "spinner", ending)
    plain, run = case.start(program), case.start_trace(program)
    case.finish(run, status=status, findings=["work-unfinished"])
    case.equal("exit status with no profiler", plain.wait(), status)
    case.equal("kernels", run.profile.kernel_counts(), FINISHED)
    usual, profiled = (one.ended - int(one.fact("ending")) / 1e9 for one in (plain, run))
    case.note(f"exit took {profiled:.1f} s, {usual:.1f} s unprofiled")
    case.between("seconds to exit", profiled, 0, usual + 2)


check("endings/spinning-kernel", exclusive=True)(partial(spinning_kernel, "return", 0))
check("endings/spinning-kernel-_exit", exclusive=True)(partial(spinning_kernel, "_exit", 4))


@check("endings/hung-kernel")
def hung_kernel(case: Case) -> None:
    run = case.start_trace(case.cuda("endings", "hang", "wait"))
    pid = run.fact("ready")
    time.sleep(0.5)
    os.kill(int(pid), signal.SIGTERM)
    case.finish(run, status=128 + signal.SIGTERM, findings=["work-unfinished"])
    case.equal("kernels", run.profile.kernel_counts(), FINISHED)
    unfinished = run.profile.rows("SELECT name, start_ns FROM unfinished_work ORDER BY correlation")
    case.equal("unfinished", [row[0] for row in unfinished], ["queued"] + ["finished"] * 2)
    evidence = "\n".join(run.profile.column("SELECT evidence FROM findings"))
    phrases = [": queued ", "with 2 more behind it", f"thread {pid} submitted it with "]
    if run.profile.count("host_samples"):
        phrases.append("the main thread was waiting for the GPU")
    for phrase in phrases:
        case.equal(f"{phrase!r} is in {evidence!r}", phrase in evidence, True)
    case.note(f"starts: {[row[1] for row in unfinished]}")


@check("endings/streams-and-status")
def streams_and_status(case: Case) -> None:
    run = case.start_trace(case.cuda("endings", "idle", "echo"))
    run.send("a line on stdin")
    case.finish(run, status=42)
    expected = f"ending={run.fact('ending')}\nready={run.fact('ready')}\necho=a line on stdin\n"
    case.equal("stdout", run.stdout, expected)
    case.contains("stderr", run.stderr, "a line on stderr\n")


@check("endings/recover")
def recover(case: Case) -> None:
    run = case.start_trace(case.cuda("endings", "idle", "echo"))
    program = os.pidfd_open(int(run.fact("ready")))
    os.kill(run.pid, signal.SIGKILL)
    # Waiting closes the program's input, after which it does its later work and ends.
    run.wait()
    ended, _, _ = select.select([program], [], [], 20)
    os.close(program)
    case.equal("the program ran to its end", (bool(ended), run.facts("echo")), (True, [""]))
    output = case.folder / "recovered.wlens"
    case.succeed(case.start([str(case.warplens), "recover", str(run.spool), "-o", str(output)]))
    case.equal("kernels", Profile(output).kernel_counts(), WITH_LATER)
