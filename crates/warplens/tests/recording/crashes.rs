//! A crash, or any other signal that can be caught, keeps the finished work and changes nothing.

use crate::test_env::{Ended, TestEnv};

const COMPLETE: &str = "SELECT complete FROM processes";

fn crash(how: &str) -> Ended {
    let test_env = TestEnv::new();
    let program = test_env.compile("crashes.c", &["-pthread"]);
    test_env.start_program(&[], &[&program, how]).wait()
}

#[test]
fn every_fatal_signal_keeps_the_finished_kernels() {
    let body = "
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        spared = 'KILL STOP TSTP TTIN TTOU CONT CHLD URG WINCH'.split()
        fatal = signal.valid_signals() - {signal.Signals['SIG' + name] for name in spared}
        for number in fatal:
            if os.fork() == 0:
                signal.signal(number, signal.SIG_DFL)
                work('k', 10); os.kill(os.getpid(), number); time.sleep(60)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == -number, number";
    let run = TestEnv::new().run(&[], body);
    run.expect(0, "k 530", "");
    assert_eq!(run.rows("SELECT count(*), sum(complete) FROM processes"), "53 53");
}

/// A handler that passes a fault on with `kill` has it blocked, so another thread takes it.
#[test]
fn a_fault_that_is_sent_to_the_process_may_come_to_the_agents_thread() {
    for number in [7, 11] {
        let body = format!(
            "
            import resource
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            work('k', 10); signal.pthread_sigmask(signal.SIG_BLOCK, [{number}])
            os.kill(os.getpid(), {number}); time.sleep(60)"
        );
        let run = TestEnv::new().run(&["--trace", "kernels"], &body);
        assert_eq!(run.expect(128 + number, "k 10", "").rows(COMPLETE), "1");
    }
}

#[test]
fn a_crash_keeps_the_finished_kernels_and_the_programs_handlers_run() {
    for (how, status, printed) in [
        ("abort", 134, ""),
        ("fault", 139, ""),
        ("overflow", 139, ""),
        ("one-shot-handler", 139, "handled 11\n"),
        ("chained-handler", 139, "handled 11\n"),
        ("survives", 0, "handled 6\n"),
    ] {
        let run = crash(how);
        assert_eq!(run.expect(status, "k 50", "").stdout, printed, "{how}");
        assert_eq!(run.rows(COMPLETE), "1", "{how}");
    }
    let run = crash("abort-handler");
    assert_eq!(run.expect(134, "k 50", "data-not-flushed").stdout, "handled 6\n");
}

#[test]
fn a_crash_that_holds_a_lock_still_ends_the_process_by_its_own_signal() {
    for (how, status) in [("in-malloc", 134), ("in-cupti", 139)] {
        let run = crash(how);
        assert_eq!((run.status, run.causes()), (status, "data-not-flushed".into()), "{how}");
    }
}

#[test]
fn pythons_fault_handler_prints_whenever_it_was_enabled() {
    for (ending, status, said) in
        [("ctypes.string_at(0)", 139, "Segmentation fault"), ("os.abort()", 134, "Aborted")]
    {
        for steps in
            ["faulthandler.enable(); work('k', 50)", "work('k', 50); faulthandler.enable()"]
        {
            let run = TestEnv::new().run(&[], &format!("import faulthandler; {steps}; {ending}"));
            run.expect(status, "k 50", "").says(&format!("Fatal Python error: {said}"));
            assert_eq!(run.rows(COMPLETE), "1");
        }
    }
}

/// A core dump holds what a tracer sees of the last signal: its description and the registers.
#[test]
#[cfg(target_arch = "x86_64")]
fn the_signal_that_ends_the_process_is_the_one_that_struck() {
    let body = "
        import struct
        TRACE_ME, GO_ON, GET_REGISTERS, GET_SIGNAL = 0, 7, 12, 0x4202
        ptrace = lambda *words: ctypes.CDLL(None).ptrace(*map(ctypes.c_long, words))
        child = os.fork()
        if child == 0: ptrace(TRACE_ME, 0, 0, 0); os.execv('./program', ['program', 'fault'])
        faults = []
        while os.WIFSTOPPED(status := os.waitpid(child, 0)[1]):
            number = os.WSTOPSIG(status)
            if number == signal.SIGSEGV:
                info, registers = ctypes.create_string_buffer(128), ctypes.create_string_buffer(216)
                ptrace(GET_SIGNAL, child, 0, ctypes.addressof(info))
                ptrace(GET_REGISTERS, child, 0, ctypes.addressof(registers))
                place, stack = struct.unpack_from('128xQ16xQ', registers)
                faults.append((struct.unpack_from('i4xi4xQ', info), place, stack))
            ptrace(GO_ON, child, 0, number if number == signal.SIGSEGV else 0)
        print(os.WTERMSIG(status), len(faults), faults[0] == faults[-1], faults[-1][0])";
    let test_env = TestEnv::new();
    test_env.compile("crashes.c", &["-pthread"]);
    let run = test_env.run(&[], body);
    assert_eq!(run.expect(0, "k 50", "").stdout, "11 2 True (11, 1, 64)\n");
}
