//! The SQLite export of Nsight Systems.

use crate::kineto::gzip;
use crate::{Imported, NSYS, database};

pub const TOTALS: &str = "3|240";

#[test]
fn work_calls_and_their_process_come_with_every_value() {
    let export = Imported::of(database(NSYS));
    assert_eq!(
        export.rows("SELECT command, host, start_unix_ns, wall_ns FROM run"),
        ["python 'my train.py' --token=***|node7|1790000000000005000|850"]
    );
    assert_eq!(
        export.rows("SELECT pid, rank, job_size, command, driver_version FROM processes"),
        ["144|3|8|python3|13000"]
    );
    assert_eq!(export.rows("SELECT name, uuid FROM devices"), ["NVIDIA H100|GPU-bb"]);
    assert_eq!(
        export.rows("SELECT name, mangled, start_ns, end_ns, grid_y, static_shared, dynamic_shared, graph FROM kernels"),
        [
            "saxpy|_Z5saxpyifPfS_|200|300|2|16|32|NULL",
            "saxpy|_Z5saxpyifPfS_|420|470|2|16|32|2",
            "ncclDevKernel_SendRecv|ncclDevKernel_SendRecv|700|790|1|0|0|NULL"
        ]
    );
    assert_eq!(
        export.rows("SELECT source_kind, direction, bytes FROM memory_ops"),
        ["pinned|host_to_device|4096"]
    );
    assert_eq!(
        export.rows("SELECT kind, cause, bytes, kernel_id FROM migrations"),
        ["to_device|fault|65536|1"]
    );
    assert_eq!(export.rows("SELECT kind, stream, event FROM synchronizations"), ["stream|7|NULL"]);
    assert_eq!(
        export.rows("SELECT DISTINCT name, result FROM api_calls"),
        ["cudaLaunchKernel|0", "cuMemcpyHtoDAsync_v2|0"]
    );
    assert_eq!(Imported::of(gzip(&database(NSYS))).totals(), TOTALS);
}

#[test]
fn ranges_give_scopes_operators_and_collectives() {
    let export = Imported::of(database(NSYS));
    assert_eq!(
        export.rows(
            "SELECT r.name FROM (SELECT start_ns, range_id FROM kernels UNION SELECT start_ns, range_id FROM memory_ops) w
             JOIN ranges r ON r.id = range_id ORDER BY w.start_ns"
        ),
        ["aten::add, seq = 1, op_id = 7", "upload", "step", "ncclGroupEnd"]
    );
    assert_eq!(
        export.rows(
            "SELECT name, kind, domain, end_ns FROM ranges WHERE start_ns BETWEEN 300 AND 610"
        ),
        [
            "upload|start_end|NULL|330",
            "done|mark|NULL|490",
            "never popped|push_pop|NULL|NULL",
            "ncclGroupStart|push_pop|NCCL|611"
        ]
    );
    assert_eq!(export.rows("SELECT kernel_id, operator FROM operators"), ["1|aten::add"]);
    assert_eq!(
        export.rows("SELECT kernel_id, op, bytes, peer, communicator FROM collectives"),
        ["3|send|4096|2|00000000000000ab"]
    );
}

#[test]
fn an_export_with_few_tables_and_columns_has_null_for_the_rest() {
    let export = Imported::of(database(
        "CREATE TABLE StringIds (id, value); INSERT INTO StringIds VALUES (1, 'k(int)'), (2, 'cudaLaunchKernel');
         CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, streamId, correlationId, demangledName);
         INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (10, 30, 7, 1, 1), (9, 0, 7, 2, 1);
         CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
         INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (-5, 2, 281477392629904, 1, 2);",
    ));
    assert_eq!(
        export
            .rows("SELECT name, pid, host, start_ns, context, block_x, shared_bytes FROM kernels"),
        ["k|144|NULL|15|NULL|NULL|NULL"]
    );
    assert_eq!(export.damage(), "events with no times, or impossible ones: 1");
}

#[test]
fn nothing_that_a_database_defines_is_run() {
    let export = Imported::of(database(&format!(
        "{NSYS}
         DROP TABLE NVTX_EVENTS;
         CREATE VIEW NVTX_EVENTS AS WITH RECURSIVE endless(start) AS (SELECT 1 UNION ALL SELECT 1 FROM endless)
             SELECT start FROM endless WHERE start = 0;
         ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD localMemoryPerThread AS (6 * 7);
         CREATE VIRTUAL TABLE CUPTI_ACTIVITY_KIND_MEMSET USING rtree(bytes, start, end);
         INSERT INTO CUPTI_ACTIVITY_KIND_MEMSET VALUES (1, 2, 3);"
    )));
    assert_eq!(export.totals(), TOTALS);
    assert_eq!(
        export.rows(
            "SELECT count(local_per_thread), (SELECT count(*) FROM ranges),
                 (SELECT count(*) FROM memory_ops WHERE kind = 'memset') FROM kernels"
        ),
        ["0|0|0"]
    );
}

#[test]
fn a_rank_that_a_job_script_exported_gives_way_to_the_launchers() {
    let variable = "('PROCESS_0:ENVIRONMENT_VARIABLE',";
    let flux = format!("RANK=0'), {variable} 'FLUX_TASK_RANK=5'), {variable} 'FLUX_JOB_SIZE=6");
    let export = Imported::of(database(&NSYS.replace(r#"RANK="3""#, &flux)));
    assert_eq!(export.rows("SELECT rank, job_size FROM processes"), ["5|6"]);
}
