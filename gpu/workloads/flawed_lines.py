"""flawed_lines.py NAME flawed|fixed: the kernels of `flawed_lines.cu`, through a framework."""

import sys

SIDE, TILE, STEPS, PRIVATE_FLOATS = 4096, 32, 256, 32


def triton_kernels(flawed: bool) -> None:
    import torch
    from triton_kernels import triton_product, triton_strided

    values = torch.zeros(SIDE * SIDE, device="cuda")
    out = torch.empty_like(values)
    a, b, c = (torch.ones(SIDE, SIDE, device="cuda", dtype=torch.float16) for _ in range(3))
    # A tile of 256 by 256 does not fit the registers of four warps.
    rows, depth, warps, stages = (256, 32, 4, 1) if flawed else (128, 64, 8, 3)
    for _ in range(3):
        triton_strided[(SIDE * SIDE // 128,)](values, out, SIDE, flawed, num_warps=4)
        compiled = triton_product[(SIDE // rows, SIDE // 256)](
            a, b, c, SIDE, rows, 256, depth, num_warps=warps, num_stages=stages
        )
    assert c.cpu().eq(SIDE).all()
    print(f"spills={compiled.n_spills}", flush=True)


def numba_kernels(flawed: bool) -> None:
    import numpy

    # numba-cuda still uses this name, which NumPy 2.5 removed.
    numpy.row_stack = numpy.vstack
    from numba import cuda, float32

    width = TILE + (not flawed)

    def gather(values: numpy.ndarray, out: numpy.ndarray) -> None:
        x, y = cuda.grid(2)
        value = values[x * SIDE + y if flawed else y * SIDE + x]  # uncoalesced
        out[y * SIDE + x] = value

    def transpose(values: numpy.ndarray, out: numpy.ndarray) -> None:
        x, y = cuda.grid(2)
        tile = cuda.shared.array((TILE, width), float32)
        tile[cuda.threadIdx.y, cuda.threadIdx.x] = values[y * SIDE + x]
        cuda.syncthreads()
        value = tile[cuda.threadIdx.x, cuda.threadIdx.y]  # bank-conflicts
        out[y * SIDE + x] = value

    def branch(values: numpy.ndarray, out: numpy.ndarray) -> None:
        x, y = cuda.grid(2)
        value = values[y * SIDE + x]
        if (cuda.threadIdx.x if flawed else cuda.threadIdx.y) == 0:
            for _ in range(STEPS):  # divergence
                value = cuda.fma(value, value, float32(1))  # divergence
        out[y * SIDE + x] = value

    def spill(values: numpy.ndarray, out: numpy.ndarray) -> None:
        x, y = cuda.grid(2)
        value = values[y * SIDE + x]
        own = cuda.local.array(PRIVATE_FLOATS, float32)
        for i in range(PRIVATE_FLOATS if flawed else 1):
            own[i] = value + float32(i)  # spills
        for i in range(2 * PRIVATE_FLOATS):
            value *= own[(i * cuda.gridDim.z * 3) % PRIVATE_FLOATS if flawed else 0]  # spills
        out[y * SIDE + x] = value

    values, out = (cuda.to_device(numpy.zeros(SIDE * SIDE, numpy.float32)) for _ in range(2))
    for kernel in (gather, transpose, branch, spill):
        cuda.jit(kernel, lineinfo=True)[(SIDE // TILE, SIDE // TILE), (TILE, TILE)](values, out)
    cuda.synchronize()


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2] == "flawed")
