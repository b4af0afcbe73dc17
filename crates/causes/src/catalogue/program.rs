catalogue! { "The program and what was selected":
    APPLICATION_FAILED = "application-failed", Error,
        "The program failed on its own account.",
        ["Run it without the profiler and fix that failure first; `compute-sanitizer PROGRAM` finds bad memory accesses."],
        check: "`PROGRAM; echo $?` fails without the profiler too.";
    KERNEL_FAULTED = "kernel-faulted", Warning,
        "A kernel faulted, so CUDA ran nothing more in its context, and CUPTI lost the times of its latest work.",
        [
            "See whether the program fails without warplens too; `compute-sanitizer PROGRAM` then names the kernel and the line.",
            "If it fails only under warplens, please report that as a bug.",
        ];
    CUDA_NOT_USED = "cuda-not-used", Warning,
        "No process started CUDA, so there was no GPU work to record.",
        [
            "Check that the program uses the GPU: it may have fallen back to the CPU.",
            "If it reaches the GPU through sudo, docker or ssh, put `warplens run` inside that command.",
        ];
    NO_GPU_WORK = "no-gpu-work", Warning,
        "CUDA was started, but no kernel, copy or memset was recorded.",
        ["Check that the program reaches its GPU code, and that `--trace` includes it."];
    CHILD_PROCESS_NOT_FOLLOWED = "child-process-not-followed", Error,
        "The kernels ran in a child process that the profiler did not follow.",
        ["Keep CUDA_INJECTION64_PATH in the child's environment, or put `warplens run` inside the command that starts it."],
        other_tools: [
            "Follow children: `ncu --target-processes all`, `nvprof --profile-child-processes` or `nsys profile --trace-fork-before-exec=true`.",
            "Start Python workers with the `spawn` method, not `fork`.",
        ],
        check: "`nvidia-smi`, while the program runs, lists a process other than the one that was started.",
        instead: "`warplens run -- PROGRAM` follows every descendant process, with no flag.";
    KERNEL_FILTER_NO_MATCH = "kernel-filter-no-match", Error,
        "Kernels ran, but the name, NVTX or skip filter excluded them all.",
        [
            "Give `-k` a name from the summary, or `regex:PART`; lower `-s`.",
            "For `--nvtx-include`, the range must be open on the thread that launches.",
        ],
        other_tools: [
            "Use a name that the tool lists, or `regex:PART`; for template arguments add `--kernel-name-base demangled`. Lower any launch skip.",
            "An NVTX push/pop range is named with a trailing slash (`--nvtx-include \"NAME/\"`), and counts only on the thread that pushed it.",
        ],
        check: "The same command without its filters profiles kernels.",
        instead: "`warplens run -- PROGRAM` lists every kernel's name; filters never thin out its trace.";
    CAPTURE_RANGE_NEVER_STARTED = "capture-range-never-started", Error,
        "Recording was never on while the program used CUDA.",
        ["Call cudaProfilerStart() in the program, shorten `--delay`, or record from the start."],
        other_tools: [
            "Call cudaProfilerStart() in the process that launches the kernels, or drop the option that defers recording.",
            "For an NVTX capture range under nsys, set `NSYS_NVTX_PROFILER_REGISTER_ONLY=0` unless the name is a registered string.",
        ],
        check: "The same command, recording from the start, shows kernels.",
        instead: "`warplens run -- PROGRAM` records it all, and `warplens report --since` cuts the warm-up afterwards.";
}
