//! GPU work that CUPTI does not report always has a finding.

use crate::test_env::TestEnv;

#[test]
fn a_launch_that_succeeds_and_has_no_record_is_counted() {
    let body = "
        describe('unseen', 'unreported')
        with capture() as graph: launch('captured', 5)
        cuda.cuGraphLaunch(graph, None); work('unseen', 3); work('a', 2)";
    let ended = TestEnv::new().run(&[], body);
    ended.expect(0, "a 2, captured 5", "work-not-recorded");
    ended.says("kernel launches that succeeded and have no record: 3");
}

#[test]
fn a_kernel_that_can_launch_work_is_named_if_it_runs() {
    for call in ["__cuda_syscall_cnpv2LaunchDeviceV2", "cudaGraphLaunch"] {
        let load = format!("describe('parent', '{call}'); work('a')");
        let ended = TestEnv::new().run(&[], &format!("{load}; work('parent')"));
        ended.expect(0, "a 1, parent 1", "work-not-recorded").says("parent can launch kernels");
        let idle = format!("{load}; cuda.cuFuncLoad(function('parent', 1e-6))");
        TestEnv::new().run(&[], &idle).expect(0, "a 1", "");
    }
}

#[test]
fn conditional_nodes_are_doubted_only_where_their_bodies_can_be_missed() {
    let body = "
        with capture() as graph: launch('a'); cuda.standin_add_conditional_node()
        cuda.cuProfilerStart(); cuda.cuGraphLaunch(graph, None); cuda.cuCtxSynchronize()";
    TestEnv::new().run(&[], body).expect(0, "a 1", "");
    let old = TestEnv::new().with("STANDIN_CUPTI_VERSION", "24").run(&[], body);
    old.expect(0, "a 1", "work-not-recorded").says("CUPTI 12.8 or later");
    let late = TestEnv::new().run(&["--profile-from-start", "off"], body);
    late.expect(0, "a 1", "work-not-recorded").says("while recording was off");
}

#[test]
fn decompression_has_its_call_and_a_finding() {
    let ended = TestEnv::new().run(&[], "work('a'); cuda.cuMemBatchDecompressAsync()");
    ended.expect(0, "a 1", "work-not-recorded").says("decompression engine: 1");
    assert_eq!(ended.rows("SELECT count(*) FROM api_calls WHERE name GLOB '*Decompress*'"), "1");
}

#[test]
fn a_launch_that_is_refused_is_no_lost_record() {
    let body = "
        work('a'); cuda.standin_refuse_launches(1); launch('large')
        cuda.standin_refuse_launches(0); work('a')";
    TestEnv::new().run(&[], body).expect(0, "a 2", "");
}
