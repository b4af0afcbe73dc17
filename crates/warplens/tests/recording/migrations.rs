//! Managed memory's migrations and faults, from CUPTI's records to the profile.

use crate::test_env::TestEnv;

/// Two allocations side by side, whose pages arrive 64 KiB at a time while a kernel runs.
const PROGRAM: &str = "
    one, other = managed(4 << 20), managed(2 << 20)
    migrate('cpu_fault', one); migrate('to_device', other, 2 << 20, 'user')
    launch('touches', seconds=0.3); time.sleep(0.01)
    migrate('gpu_fault', one, 3)
    migrate('to_device', one, 4 << 20)
    cuda.cuCtxSynchronize()
    migrate('to_host', one + (2 << 20), 4 << 20)";

#[test]
fn bytes_are_exact_and_tied_to_their_kernels_and_allocations() {
    let ended = TestEnv::new().run(&[], PROGRAM);
    ended.expect(0, "touches 1", "");
    let sql = "SELECT kind, cause, device, count(*), sum(bytes) >> 20, sum(faults), kernel_id,
        allocation_bytes >> 20 FROM migrations GROUP BY kind, allocation_address";
    let expected = [
        "cpu_fault NULL NULL 1 NULL 1 NULL 4",
        "gpu_fault NULL 0 1 NULL 3 1 4",
        "to_device fault 0 2 4 NULL 1 4",
        "to_device prefetch 0 1 2 NULL NULL 2",
        "to_host fault 0 1 2 NULL NULL 4",
        "to_host fault 0 1 2 NULL NULL 2",
    ];
    assert_eq!(ended.rows(sql), expected.join(", "));
}

#[test]
fn pages_that_leave_the_gpu_more_often_than_they_came_show_that_records_were_lost() {
    let turns = |to_device: u32| {
        let body = format!(
            "
        one = managed(2 << 20); work('a')
        for _ in range(3): migrate('to_host', one, 2 << 20); migrate('to_device', one, {to_device} << 20)"
        );
        TestEnv::new().run(&[], &body)
    };
    turns(2).expect(0, "a 1", "");
    turns(1).expect(0, "a 1", "migrations-incomplete").says("at least 1.0 MiB have no record");
}

#[test]
fn they_are_never_switched_on_unless_there_is_managed_memory_to_record() {
    let ask = "; print(cuda.standin_traces(25))";
    assert_eq!(TestEnv::new().run(&[], &format!("work('a'){ask}")).stdout, "0\n");
    let body = format!("managed(4096); work('a'){ask}");
    assert_eq!(TestEnv::new().run(&["--trace", "kernels"], &body).stdout, "0\n");
    assert_eq!(TestEnv::new().run(&["--trace", "kernels,migrations"], &body).stdout, "1\n");
}

#[test]
fn a_window_has_its_own_migrations_of_memory_from_before_it() {
    let body = "
        early = managed(1 << 20); migrate('to_device', early, 1 << 16)
        cuda.cuProfilerStart(); work('a'); migrate('to_host', early, 1 << 17); cuda.cuProfilerStop()
        migrate('to_device', early, 1 << 18)";
    let ended = TestEnv::new().run(&["--profile-from-start", "off"], body);
    ended.expect(0, "a 1", "");
    assert_eq!(ended.rows("SELECT kind, bytes FROM migrations"), "to_host 131072");
}

#[test]
fn what_cupti_refuses_or_misses_has_a_note() {
    let refused =
        TestEnv::new().with("STANDIN_FAIL", "cuptiActivityConfigureUnifiedMemoryCounter=28");
    let ended = refused.run(&[], PROGRAM);
    ended.expect(0, "touches 1", "migrations-incomplete").says("returned 28");
    assert_eq!(ended.rows("SELECT count(*) FROM migrations"), "0");

    let ended = TestEnv::new().run(&[], "work('a'); cuda.standin_managed_variable()");
    ended.expect(0, "a 1", "migrations-incomplete").says("`__managed__` variable");
}
