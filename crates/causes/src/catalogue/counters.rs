catalogue! { "Reading counters":
    UNKNOWN_METRIC = "unknown-metric", Error,
        "A metric or set of that name does not exist for this GPU.",
        ["Find the name with `warplens metrics PATTERN`, and give it with its suffix, such as `.sum`."],
        other_tools: [
            "Use a name that the tool lists for this GPU (`ncu --query-metrics`, `ncu --list-sets`), with its suffix, such as `.sum`.",
            "nvprof's names, such as `flop_count_sp`, do not exist in later tools.",
        ],
        check: "`warplens metrics PATTERN` lists the names for this GPU.";
    REPLAY_OUT_OF_MEMORY = "replay-out-of-memory", Error,
        "Kernel replay has no room to back up the program's GPU memory.",
        ["Use `--replay rotate`, which backs nothing up, or `--replay application`."],
        other_tools: [
            "Replay the whole program instead: `--replay-mode application`.",
            "Or ask only for metrics that fit one pass, or shrink the workload.",
        ],
        check: "`nvidia-smi` shows more memory in use than the GPU's free memory and `free -g` (or the job's limit) hold together.",
        instead: "`warplens run --replay rotate --set basic -- PROGRAM` reads counters with no memory backup.";
    REPLAY_BLOCKS_COMMUNICATION = "replay-blocks-communication", Error,
        "A kernel that was serialised or replayed waits for its peers, which never come.",
        ["Use `--replay rotate`, and leave communication kernels out with `-k`."],
        other_tools: [
            "Leave the collectives out with a kernel filter and trace them instead.",
            "Or profile one rank, with metrics that fit one pass or with `--replay-mode application`.",
        ],
        check: "The same command finishes with a kernel filter that leaves out NCCL and NVSHMEM kernels.",
        instead: "`warplens run --replay rotate --set basic -- PROGRAM` replays nothing.";
    KERNEL_MAY_WAIT = "kernel-may-wait", Warning,
        "Some launches were kept out of passes, because a pass would hang if GPU work were waiting for later work.",
        [
            "Launch the kernel twice: once it has been seen to finish alone, it is measured.",
            "If nothing waits for later work, take the risk with `warplens run --replay kernel` or `--replay application`.",
        ];
    LAUNCHES_DIFFER = "launches-differ", Warning,
        "Some counters join passes from launches that did different work, so they describe none of them.",
        [
            "Read every pass on one launch, with `--replay kernel` and `-k` for these kernels.",
            "Or, if they use memory that the host shares or GPU memory is too full for a backup, run the program once for each pass, with `--replay application`.",
        ],
        check: "`warplens report FILE --view counters` marks those results, and shows how far their launches' durations are apart.";
    APP_REPLAY_MISMATCH = "app-replay-mismatch", Error,
        "The program launched different kernels from one pass of application replay to the next.",
        ["Fix the program's seeds and switch off autotuning, or use `--replay rotate`, which runs it once."],
        other_tools: [
            "Make the run repeatable (fixed seeds, no autotuning), or profile one rank or one kernel.",
            "Or keep to metrics that fit one pass.",
        ],
        check: "Two traces of the program differ in their kernels or counts: `warplens diff OLD NEW`.",
        instead: "`warplens run --replay rotate --set basic -- PROGRAM` runs the program once.";
    COUNTERS_INVALID = "counters-invalid", Error,
        "CUPTI reported success but gave counter values that cannot be right, so they are left out.",
        ["Pass `--cupti` a copy from the CUDA version that `nvidia-smi` shows; `warplens doctor` tests each copy."];
    REPLAY_NOT_SAFE = "replay-not-safe", Warning,
        "Kernel replay was not safe, so each pass was read on another like launch. There is one row for each result, and none for the launches in between.",
        ["For a result for every selected launch, add `--replay-mode application`, or ask only for metrics that fit one pass."];

    CACHES_NOT_EMPTIED = "caches-not-emptied", Warning,
        "There was no room for the buffer that empties the L2 cache, so counters were read with warm caches.",
        ["Leave twice the cache's size free on the GPU, or pass `--cache-control none`."];

    COUNTERS_INCOMPLETE = "counters-incomplete", Warning,
        "Some launches did not get all their passes, so they have only the metrics that fit one.",
        [
            "Run the program's loop for more iterations, or ask for fewer metrics.",
            "For a kernel that runs only once or twice, use `--replay kernel`, or `--replay application` if GPU memory is nearly full.",
        ];
    FOREIGN_LAUNCHES = "foreign-launches", Warning,
        "Another thread launched GPU work inside a measured range, and counters cannot tell whose work they count.",
        [
            "Put that thread's launches in a range too, so that the threads take turns.",
            "If they belong to the range, as PyTorch's backward pass does, open the collector with `all_threads`.",
        ];
    COLLECTOR_MISUSED = "collector-misused", Error,
        "The range library was called in a way that it cannot serve.",
        ["Change the call as the evidence says; docs/library.md has the rules and limits."];
    GRAPH_NOT_SPLIT = "graph-not-split", Warning,
        "A CUDA graph could not safely be run one kernel at a time, so no pass could tell its kernels apart.",
        ["For this measurement, have the program launch those kernels without a graph."];
}
