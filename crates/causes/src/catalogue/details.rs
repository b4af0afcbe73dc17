catalogue! { "Arguments, shapes, stacks and hot spots":
    ARGUMENTS_UNAVAILABLE = "arguments-unavailable", Warning,
        "The arguments of some kernels could not be read, so they are left out.",
        ["Use a driver for CUDA 12.4 or later (550 or newer), which tells the size of each parameter."];
    SHAPES_UNAVAILABLE = "shapes-unavailable", Note,
        "No library told the sizes of some matrix kernels, so their shapes are inferred or missing.",
        [
            "Run `warplens report FILE --view arguments -k NAME` for their scalars, tensor maps and the sizes of the allocations that they point into.",
            "For TensorRT, build the engine with `--profilingVerbosity=detailed` and look each layer's name up in `trtexec --dumpLayerInfo`.",
            "Link cuBLAS and cuDNN as shared libraries, and leave their log settings unset or at a level that includes calls.",
        ];
    NO_LINE_INFORMATION = "no-line-information", Note,
        "Some kernels were built without line information, so their hot spots and counts have no source line.",
        [
            "CUDA C++: add `-lineinfo` to nvcc or NVRTC, which does not slow the code. Numba: `@cuda.jit(lineinfo=True)`. Triton has it unless TRITON_DISABLE_LINE_INFO is set.",
            "Kernels of cuBLAS, cuDNN and PyTorch's wheels have none.",
        ];
    HOTSPOTS_INCOMPLETE = "hotspots-incomplete", Warning,
        "Some hot spots are missing, or have no source line.",
        ["Select fewer kernels with `-k`, or let a short one run more often."];
    SOURCE_INCOMPLETE = "source-incomplete", Note,
        "A launch gives instruction counts, stall samples or counters, so some kernels lack one of them.",
        ["Launch the kernel in a loop, or get the rest from another run: `--hotspots` gives stalls and times, and `--set full -c N` replays a launch for counters."];
    INSTRUCTIONS_NOT_COUNTED = "instructions-not-counted", Warning,
        "The instructions of some kernels could not be counted, so their lines have only stall samples.",
        ["Launch the kernel by itself: outside graphs, captures and green contexts, with nothing in flight that waits for later work."];
    NO_MACHINE_CODE = "no-machine-code", Note,
        "Some kernels have no machine code in the profile, which needs NVIDIA's `nvdisasm`.",
        [
            "Run `pip install nvidia-cuda-nvdisasm` in the program's or warplens's environment, and record again. A toolkit's or Triton's copy does too, if it is as new as the compiler.",
            "If yours is elsewhere, set WARPLENS_NVDISASM to its path.",
        ];
    OPERATORS_INCOMPLETE = "operators-incomplete", Note,
        "warplens does not know this build of PyTorch or Python, so it records only what is safe to read of operators.",
        ["Use PyTorch 2.8 to 2.14 with a usual build of CPython 3.9 to 3.14, or upgrade warplens."];
    MEMORY_NOT_FOLLOWED = "memory-not-followed", Warning,
        "`--memory` saw no block of PyTorch's caching allocator, so it cannot name what holds memory.",
        ["It needs a PyTorch program on Linux or WSL2 with the native allocator: take `backend:cudaMallocAsync` out of PYTORCH_ALLOC_CONF and PYTORCH_CUDA_ALLOC_CONF.",
         "For any other program, `warplens report --view memory` has what it asked of CUDA."];
    STACKS_UNAVAILABLE = "stacks-unavailable", Warning,
        "warplens cannot read the frames of this Python, so stacks show native frames only.",
        ["Use a usual build of CPython 3.9 to 3.14 on Linux or WSL2, or mark the code with NVTX ranges."];
    HOST_SAMPLES_INCOMPLETE = "host-samples-incomplete", Note,
        "Some of what the host's threads were doing cannot be sampled safely here, so idle time has fewer causes.",
        ["All of it needs Linux 5.10 or later (5.16 on Arm) outside gVisor, and for Python a usual build of CPython 3.9 to 3.14. Elsewhere, mark host code with NVTX ranges."];
    SYMBOLS_UNAVAILABLE = "symbols-unavailable", Note,
        "warplens does not read Windows's PDB files, so native frames show only a module and an offset.",
        ["Look an offset up with `llvm-symbolizer --relative-address --obj MODULE OFFSET`, or mark the code with NVTX ranges."];
}
