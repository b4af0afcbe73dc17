//! A kernel is replayed by default only on evidence that this changes nothing.

use super::{FOUR_PASSES, exact};
use crate::test_env::TestEnv;

#[test]
fn a_kernel_whose_code_has_other_effects_is_rotated_and_its_neighbour_replayed() {
    for code in ["vprintf", "__assertfail", "cudaGraphSetConditional", "hidden"] {
        let body = format!(
            "
            describe('odd', '{code}')
            for _ in range(100): launch('odd', grid=3); launch('plain', grid=5)
            print(runs('odd'), runs('plain'))"
        );
        let ended = TestEnv::new().count(FOUR_PASSES, "-c 2", &body);
        assert_eq!(ended.results(), format!("odd rotate {}, plain kernel {}", exact(3), exact(5)));
        assert_eq!(ended.stdout, "100 103\n", "{code}");
    }
}

#[test]
fn nothing_is_replayed_beside_the_device_heap_or_pinned_memory() {
    for first in [
        "describe('first', 'malloc'); launch('first')",
        "from parameters import call; call('first', (pin() + 8).to_bytes(8, sys.byteorder))",
        "upload(bytes(12) + pin().to_bytes(8, sys.byteorder)); launch('first')",
    ] {
        let body = format!("{first}; launch('a', 30, grid=3); print(runs('a'))");
        let ended = TestEnv::new().count(FOUR_PASSES, "-k a -c 1", &body);
        ended.expect(0, "a 30, first 1", "");
        assert_eq!((ended.results(), &*ended.stdout), (format!("a rotate {}", exact(3)), "30\n"));
    }
}

#[test]
fn pinned_memory_whose_address_the_gpu_never_gets_does_not_rule_replay_out() {
    let body = "from parameters import call; pin(); upload(bytes(range(64))); call('a', bytes(8))";
    let ended = TestEnv::new().count(FOUR_PASSES, "-c 1", body);
    assert_eq!(ended.expect(0, "a 1", "").results(), format!("a kernel {}", exact(1)));
}

#[test]
fn a_kernel_that_runs_once_is_told_why_it_was_not_replayed_and_a_safe_way() {
    let body = "describe('a', 'vprintf'); launch('a'); print(runs('a'))";
    let ended = TestEnv::new().count(FOUR_PASSES, "-c 1", body);
    ended.expect(0, "a 1", "counters-incomplete").saw("a can print");
    assert_eq!(ended.says("--replay application -c 1 -k a").stdout, "1\n");

    let ended = TestEnv::new().count(FOUR_PASSES, "-c 1 --replay kernel", body);
    assert_eq!(ended.expect(0, "a 1", "").stdout, "4\n");
}

#[test]
fn no_replay_follows_a_copy_within_the_gpu_and_none_that_was_not_asked_for_comes_later() {
    let body = "
        launch('first'); cuda.cuMemcpyDtoDAsync_v2(); launch('next')
        launch('first'); launch('later')
        print(runs('first'), runs('next'), runs('later'))";
    for (options, runs) in [
        ("", "5 1 1\n"),
        ("-k next -c 1", "2 1 1\n"),
        ("-k next --replay kernel", "2 1 1\n"),
        ("-k later -c 1", "2 1 4\n"),
    ] {
        let ended = TestEnv::new().count(FOUR_PASSES, options, body);
        assert_eq!(ended.stdout, runs, "{options}");
        if !options.contains("later") {
            ended.saw("a copy within the GPU");
        }
    }
}
