//! NVTX.

use std::{env, fs};

use serde_json::Value;

use crate::test_env::{PROFILE, TestEnv, text_of};

const RANGE_OF_EACH_KERNEL: &str = "SELECT k.name, r.name FROM kernels k
                                    LEFT JOIN ranges r ON r.id = k.range_id ORDER BY k.start_ns";

#[test]
fn every_form_of_annotation_is_kept() {
    let run = TestEnv::new().run(
        &[],
        "
        nvtx(CORE, 2, b'mark')
        nvtx(CORE, 10, 'wide \u{e9}'); nvtx(CORE, 11)
        nvtx(CORE, 7, nvtx(CORE, 5, b'started'))
        domain = nvtx(DOMAINS, 12, b'mine')
        registered = nvtx(DOMAINS, 10, domain, b'registered')
        nvtx(DOMAINS, 4, domain, attributes(registered))
        nvtx(CORE, 8, attributes(b'crossing'))
        nvtx(DOMAINS, 5, domain)
        work('k')
        nvtx(CORE, 11)
        nvtx(CORE, 11)
        nvtx(CORE, 9, b'unclosed')",
    );
    run.expect(0, "k 1", "");
    assert_eq!(
        run.rows("SELECT domain, name, end_ns >= start_ns FROM ranges ORDER BY start_ns"),
        "NULL mark 1, NULL wide \u{e9} 1, NULL started 1, mine registered 1, NULL crossing 1, NULL unclosed NULL"
    );
    assert_eq!(run.rows(RANGE_OF_EACH_KERNEL), "k crossing");
}

#[test]
fn pushed_ranges_cover_their_thread_and_started_ones_all() {
    let run = TestEnv::new().run(
        &[],
        "
        import threading
        def elsewhere(name):
            thread = threading.Thread(target=work, args=(name,)); thread.start(); thread.join()
        work('a')
        with pushed('outer'):
            with pushed('inner'): work('b')
            work('c'); elsewhere('d')
            started = nvtx(CORE, 5, b'started')
            work('e'); elsewhere('f')
            nvtx(CORE, 7, started)
            work('g')",
    );
    assert_eq!(
        run.rows(RANGE_OF_EACH_KERNEL),
        "a NULL, b inner, c outer, d NULL, e started, f started, g outer"
    );
}

#[test]
fn graph_kernels_keep_the_range_of_their_capture() {
    let run = TestEnv::new().run(
        &[],
        "
        with capture() as graph:
            with pushed('captured'): launch('a')
            launch('b')
        with pushed('replayed'): cuda.cuGraphLaunch(graph, None)
        cuda.cuGraphLaunch(graph, None)",
    );
    assert_eq!(run.rows(RANGE_OF_EACH_KERNEL), "a captured, b replayed, a captured, b NULL");
    assert_eq!(run.rows("SELECT count(DISTINCT graph_node) FROM kernels"), "2");
}

#[test]
fn a_program_may_annotate_fork_and_then_use_cuda() {
    let run = TestEnv::new().run(
        &[],
        "
        with pushed('parent'):
            print(len(os.listdir('/proc/self/task')), flush=True)
            if os.fork() == 0:
                with pushed('child'): work('k', 3)
                os._exit(0)
            os.wait()",
    );
    run.expect(0, "k 3", "");
    assert_eq!(run.stdout, "1\n", "annotating starts no thread");
    assert_eq!(run.rows("SELECT name FROM ranges ORDER BY name"), "child, parent");
    assert_eq!(run.rows(RANGE_OF_EACH_KERNEL), "k child, k child, k child");
}

/// The name and the number of kernels of each range that `wanted` lists, as `report` gives them.
fn kernels_inside(test_env: &TestEnv, profile: &str, wanted: &[&str]) -> String {
    let report = test_env.warplens(&["report", profile, "--view", "ranges", "--format", "json"]);
    let report: Value = serde_json::from_str(&report.stdout).expect(&report.stderr);
    let rows = report.as_array().unwrap();
    let count = |name: &&str| {
        let row = rows.iter().find(|row| row["name"] == *name).expect(name);
        format!("{name} {}", row["kernels"])
    };
    wanted.iter().map(count).collect::<Vec<_>>().join(", ")
}

fn kernels_included(test_env: &TestEnv, range: &str) -> usize {
    let view = ["report", PROFILE, "--view", "launches", "--format", "csv"];
    test_env.warplens(&[&view[..], &["--nvtx-include", range]].concat()).stdout.lines().count() - 1
}

#[test]
fn outer_ranges_keep_their_kernels_at_any_depth() {
    let test_env = TestEnv::new();
    let run = test_env.run(
        &[],
        "
        serve = nvtx(CORE, 5, b'serve')
        requests = [nvtx(CORE, 5, b'request %d' % i) for i in range(300)]
        work('decode', 50)
        for request in requests: nvtx(CORE, 7, request)
        work('tail', 10)
        nvtx(CORE, 7, serve)
        nvtx(CORE, 9, b'train')
        for i in range(5000): nvtx(CORE, 9, b'step %d' % i); launch('k')
        for i in range(5000): nvtx(CORE, 11)
        with pushed('last'): work('k')",
    );
    run.expect(0, "decode 50, k 5001, tail 10", "");
    assert_eq!(
        kernels_inside(&test_env, PROFILE, &["serve", "request 0", "train", "step 0", "step 4990"]),
        "serve 60, request 0 50, train 5001, step 0 5000, step 4990 10"
    );
    assert_eq!(["serve", "train"].map(|name| kernels_included(&test_env, name)), [60, 5001]);
    let parent =
        "SELECT p.name FROM ranges r JOIN ranges p ON p.id = r.parent_id WHERE r.name = 'last'";
    assert_eq!(run.rows(parent), "train");
}

#[test]
fn a_filter_of_the_recording_sees_outer_ranges_at_any_depth() {
    for opening in [5, 9] {
        let body = format!(
            "
            work('before'); nvtx(CORE, {opening}, b'outer')
            for i in range(300): nvtx(CORE, {opening}, b'inner')
            work('inside', 2)"
        );
        let run = TestEnv::new().run(&["--stacks", "--nvtx-include", "outer"], &body);
        let described = "SELECT name FROM kernels WHERE id IN (SELECT kernel_id FROM stacks)";
        assert_eq!(run.rows(described), "inside, inside");
    }
}

#[test]
#[ignore = "slow; scripts/test-slow runs it"]
fn slow_past_the_limit_the_oldest_ranges_keep_their_kernels_and_a_finding_says_so() {
    let test_env = TestEnv::new();
    let run = test_env.run(
        &[],
        "
        cuda.cuInit(0)
        nvtx(CORE, 9, b'train'); serve = nvtx(CORE, 5, b'serve')
        cuda.standin_nvtx_function.restype = ctypes.c_void_p
        for slot in 5, 9:
            opening = ctypes.CFUNCTYPE(None)(cuda.standin_nvtx_function(CORE, slot))
            for i in range(2 ** 18): opening(b'leaked')
        work('k', 3); nvtx(CORE, 7, serve); work('k')",
    );
    run.expect(0, "k 4", "nvtx-incomplete");
    assert_eq!(kernels_inside(&test_env, PROFILE, &["train", "serve"]), "train 4, serve 3");
}

#[test]
fn a_launch_costs_the_same_however_many_ranges_are_open() {
    // Requests end in the order that they began, each with a launch from a thread of its own.
    let profile_bytes = |open: usize| {
        let body = format!(
            "
            import collections, threading
            requests = collections.deque(nvtx(CORE, 5, b'request') for _ in range(2000))
            while len(requests) > {open}: nvtx(CORE, 7, requests.popleft())
            for _ in range(1000):
                nvtx(CORE, 7, requests.popleft()); requests.append(nvtx(CORE, 5, b'request'))
                thread = threading.Thread(target=work, args=('k',)); thread.start(); thread.join()
            while requests: nvtx(CORE, 7, requests.popleft())"
        );
        // Samples of the host would add to the file by how long the run took.
        let run = TestEnv::new().run(&["--trace", "kernels,nvtx"], &body);
        run.expect(0, "k 1000", "");
        fs::metadata(&run.profile).unwrap().len()
    };
    let (few, many) = (profile_bytes(2), profile_bytes(2000));
    assert!(many < few + few / 20, "{few} bytes with 2 ranges open, and {many} with 2,000");
}

/// The program counts for itself which names are around each launch.
#[test]
fn ranges_that_overlap_at_random_get_exactly_their_kernels() {
    let test_env = TestEnv::new();
    let run = test_env.run(
        &[],
        "
        import collections, random
        random.seed(1)
        names = [b'r%d' % i for i in range(40)]
        handle = nvtx(DOMAINS, 12, b'other')
        started, stacks, graphs, counts = {}, {0: [], handle: []}, [], collections.Counter()
        def around(): return {*started.values(), *stacks[0], *stacks[handle]}
        for _ in range(4000):
            step, name, domain = random.randrange(12), random.choice(names), random.choice([0, handle])
            if domain: name += b' elsewhere'
            if step < 2: started[nvtx(DOMAINS, 2, domain, attributes(name))] = name
            elif step < 4 and started: nvtx(CORE, 7, (id := random.choice([*started]))); del started[id]
            elif step < 6: nvtx(DOMAINS, 4, domain, attributes(name)); stacks[domain].append(name)
            elif step < 8 and stacks[domain]: nvtx(DOMAINS, 5, domain); stacks[domain].pop()
            elif step == 8:
                with capture() as graph: launch('k')
                graphs.append((graph, around()))
            elif step == 9 and graphs:
                graph, captured = random.choice(graphs)
                cuda.cuGraphLaunch(graph, None); counts.update(captured | around())
            else: launch('k'); counts.update(around())
        cuda.cuCtxSynchronize()
        print(', '.join(f'{name.decode()} {count}' for name, count in sorted(counts.items())))",
    );
    let expected = run.stdout.trim();
    let counts: Vec<_> =
        expected.split(", ").map(|it| it.rsplit_once(' ').expect(&run.stderr)).collect();
    let names: Vec<_> = counts.iter().map(|(name, _)| *name).collect();
    assert_eq!(kernels_inside(&test_env, PROFILE, &names), expected);
    for (name, count) in &counts[..4] {
        assert_eq!(kernels_included(&test_env, name).to_string(), *count, "{name}");
    }
    assert_eq!(test_env.warplens(&["merge", PROFILE, "-o", "merged.wlens"]).status, 0);
    assert_eq!(kernels_inside(&test_env, "merged.wlens", &names), expected);
}

#[test]
fn a_range_that_the_core_opened_closes_through_the_payload_extension() {
    let run = TestEnv::new().run(
        &[],
        "
        import struct
        nccl, rank = nvtx(DOMAINS, 12, b'NCCL'), ctypes.c_int(3)
        nvtx(DOMAINS, 4, nccl, attributes(b'ncclCommInitRankConfig')); work('set-up')
        nvtx(PAYLOADS, 4, nccl, struct.pack('QQQ', 5, 4, ctypes.addressof(rank)), 1)
        work('model')
        print(nvtx(PAYLOADS, 7, nccl) & 255)
        nvtx(PAYLOADS, 16, nccl, 0, 0)",
    );
    assert_eq!(run.expect(0, "model 1, set-up 1", "nvtx-incomplete").stdout, "1\n");
    assert_eq!(run.rows(RANGE_OF_EACH_KERNEL), "set-up ncclCommInitRankConfig, model NULL");
    assert_eq!(run.rows("SELECT name, int_value FROM range_payloads"), "NULL 3");
}

#[test]
fn threads_streams_contexts_and_devices_keep_their_last_names() {
    let run = TestEnv::new().run(
        &[],
        "
        import threading
        nvtx(CORE, 14, threading.get_native_id(), b'first'); nvtx(DRIVER, 1, 0, b'left GPU')
        nvtx(CORE, 15, threading.get_ident() & 0xffffffff, 'main \u{e9}')
        launch('k', stream=9); work('k')
        nvtx(RUNTIME, 3, 9, b'uploads'); nvtx(DRIVER, 3, 1, b'mine')",
    );
    assert_eq!(
        run.rows("SELECT kind, iif(id = pid, 'pid', id), name FROM nvtx_names ORDER BY kind"),
        "context 1 mine, device 0 left GPU, stream 9 uploads, thread pid main \u{e9}"
    );
}

#[test]
fn every_timeline_shows_the_names_of_threads_and_streams() {
    let test_env = TestEnv::new();
    let run = test_env.run(
        &[],
        "
        nvtx(CORE, 14, os.getpid(), b'loader')
        launch('k', stream=9); launch('k', stream=8); nvtx(RUNTIME, 3, 9, b'uploads'); work('k')",
    );
    let thread = format!("Thread {}: loader", run.rows("SELECT pid FROM processes"));
    for (format, expected) in [
        ("perfetto", &[&thread, "Stream 9: uploads", "Stream 8"][..]),
        ("html", &[&thread, "Stream 9: uploads", "\"Stream 8\""]),
        ("chrome", &["\"loader\"", "stream 9: uploads", "\"stream 8\""]),
        ("nsys-sqlite", &["loader"]),
    ] {
        assert_eq!(test_env.warplens(&["export", PROFILE, "--to", format, "-o", format]).status, 0);
        let text = text_of(&test_env.path(format));
        for title in expected {
            assert!(text.contains(title), "{format} lacks {title}");
        }
    }
}

const PAYLOADS: &str =
    "SELECT r.name, p.name, coalesce(int_value, real_value, text_value, hex(bytes))
    FROM range_payloads p JOIN ranges r ON r.id = p.range_id ORDER BY r.start_ns, p.position";

fn vendor() -> String {
    env::var("WARPLENS_TEST_VENDOR").expect("scripts/test-vendor sets WARPLENS_TEST_VENDOR")
}

#[test]
#[ignore = "needs NVIDIA's headers, which scripts/test-vendor installs"]
fn payloads_are_decoded_by_their_schemas() {
    let test_env = TestEnv::new();
    let headers = format!("{}/toolkit/nvidia/cu13/include", vendor());
    let program = test_env.compile("nvtx_payloads.c", &["-isystem", &headers]);
    let run = test_env.start_program(&[], &[&program]).wait();
    assert_eq!((run.status, run.stdout.as_str()), (0, "enabled 1, depths 0 1 1 0\n"));
    assert_eq!(run.rows("SELECT evidence FROM findings WHERE cause = 'nvtx-incomplete'"), "");
    let ranges = "SELECT name, kind, category, category_name FROM ranges WHERE end_ns NOTNULL ORDER BY start_ns";
    assert_eq!(
        run.rows(ranges),
        "init push_pop NULL NULL, reduce push_pop 4 collectives, by pointer push_pop NULL NULL, \
         renamed start_end 4 collectives, dynamic mark NULL NULL, bare mark NULL NULL, \
         float mark NULL NULL, unknown mark NULL NULL, child mark NULL NULL"
    );
    assert_eq!(
        run.rows(PAYLOADS),
        "init comm 18446744073709551614, init bytes 0, init op -7, \
         reduce comm 5, reduce bytes 1200000, reduce op Max, \
         by pointer small -2, by pointer shape.rows 3, by pointer shape.scale 0.5, \
         by pointer pair[0] 7, by pointer pair[1] 8, by pointer tag abc, \
         renamed NULL 9, dynamic count 2, dynamic items[0] 10, dynamic items[1] 11, dynamic after 12, \
         bare NULL bare, float NULL 1.5, unknown NULL 0102, \
         child comm 1, child bytes 2, child op Sum"
    );
    assert_eq!(run.rows("SELECT kind, name FROM nvtx_names WHERE id = pid"), "thread main");

    let run = test_env.start_program(&["-f"], &[&program, "too-short"]).wait();
    assert_eq!((run.status, run.rows(PAYLOADS).as_str()), (0, "short comm 5"));
    assert!(run.causes().contains("nvtx-incomplete"));
}

#[test]
#[ignore = "needs releases of Python's nvtx, which scripts/test-vendor installs"]
fn pythons_nvtx_is_recorded() {
    let body = "
        sys.path[:0] = os.environ['PACKAGES'].split(':'); import nvtx
        with nvtx.annotate('step', domain='mine', category='train', payload=7): work('k', 2)
        nvtx.end_range(nvtx.start_range('request', payload=0.5))
        if '0.2.12' not in nvtx.__file__: nvtx.mark('sizes', payload=[3, 4])";
    for (release, more) in
        [("0.2.12", ""), ("0.2.17", ", sizes size 2, sizes data[0] 3, sizes data[1] 4")]
    {
        let packages = format!("{0}/nvtx-{release}:{0}/export-readers", vendor());
        let run = TestEnv::new().with("PACKAGES", &packages).run(&[], body);
        assert_eq!(run.expect(0, "k 2", "").rows(RANGE_OF_EACH_KERNEL), "k step, k step");
        assert_eq!(
            run.rows("SELECT domain, category_name FROM ranges WHERE name = 'step'"),
            "mine train"
        );
        assert_eq!(run.rows(PAYLOADS), format!("step NULL 7, request NULL 0.5{more}"));
    }
}
