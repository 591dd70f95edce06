"""Jobs that use cuBLAS wrongly. Each mistake is in another function, so that none is a repeat."""

import contextlib
import ctypes
import os

import torch

from binding import Failed, cublas, cublas_lt, cuda
from blas_lt import configure, layout, workspace_size
from matrices import scalar
from tensors import Device

ONE = ctypes.create_string_buffer(16)
ctypes.c_float.from_buffer(ONE).value = 1


def floats(count):
    return Device(torch.ones(count), guard=0)


def pointers(*addresses):
    return Device(torch.tensor(addresses))


def lt_matmul(a=(4, 4, 4), shortfall=0, **attributes):
    handle, buffers = cublas_lt.Create(), [floats(16) for _ in range(4)]
    how = cublas_lt.MatmulDescCreate("CUBLAS_COMPUTE_32F", "CUDA_R_32F")
    configure("MatmulDesc", "CUBLASLT_MATMUL_DESC_", how, **attributes)
    first, rest = layout("CUDA_R_32F", *a), layout("CUDA_R_32F", 4, 4, 4)
    algo, needed = None, 0
    if shortfall:
        wishes = cublas_lt.MatmulPreferenceCreate()
        configure("MatmulPreference", "CUBLASLT_MATMUL_PREF_", wishes, MAX_WORKSPACE_BYTES=64)
        (algo,), _ = cublas_lt.MatmulAlgoGetHeuristic(
            handle, how, first, rest, rest, rest, wishes, 1
        )
        needed = workspace_size(algo)
    cublas_lt.Matmul(
        *(handle, how, 1.0, buffers[0], first, buffers[1], rest, 0.0, None, rest, buffers[2], rest),
        *(algo, buffers[3], needed - shortfall, None),
    )


def refused():
    """cuBLASLt has one function for all, so each of its mistakes gets a process."""
    shapes = {"a": (4, 3, 4)}, {"a": (4, 4, 3)}
    epilogues = {"EPILOGUE": 4}, {"EPILOGUE": 130, "EPILOGUE_AUX_LD": 8}
    for mistake in (*shapes, *epilogues, {"shortfall": 1}):
        if not os.fork():
            with contextlib.suppress(Failed):
                lt_matmul(**mistake)
            os._exit(0)
        os.wait()
    handle, a, b, c = cublas.Create(), floats(64), floats(64), floats(64)
    half, on_device = "CUDA_R_16F", scalar(1, torch.float32, device=True)
    calls = [
        (cublas.Sgemm, handle, 0, 0, 4, 3, 2, ONE, a, 3, b, 2, ONE, c, 4),
        (cublas.Dgemm, handle, 0, 1, 4, 3, 2, ONE, a, 4, b, 2, ONE, c, 4),
        (cublas.Hgemm, handle, 7, 0, 4, 3, 2, ONE, a, 4, b, 2, ONE, c, 4),
        (cublas.Cgemm, handle, 0, 0, 4, -3, 2, ONE, a, 4, b, 2, ONE, c, 4),
        (cublas.Sgemm_v2_64, handle, 0, 0, 4, 3, 2, on_device, a, 4, b, 2, ONE, c, 4),
        (cublas.GemmEx, handle, 0, 0, 4, 3, 2, ONE, a, half, 4, b, 0, 2, ONE, c, 0, 4, 68, -1),
        (cublas.Sgemv, handle, 0, 4, 3, ONE, a, 4, b, 0, ONE, c, 1),
        (cublas.SetMatrix, 4, 3, 4, ONE, 4, c, 2),
        (cublas.SetWorkspace, handle, a.address + 4, 16),
    ]
    for function, *arguments in calls:
        with contextlib.suppress(Failed):
            function(*arguments)
            raise AssertionError(f"{arguments} was taken")


def silent(faulty):
    """A card would notice none of these. With `faulty` at 0, each is its healthy twin."""
    handle, a, b, c, off = cublas.Create(), floats(16), floats(16), floats(32), int(faulty)
    cublas.Sgemm(handle, 0, 0, 4, 4, 4, ONE, a, 4 + off, b, 4, ONE, c, 4)
    cublas.Sgemm_v2_64(handle, 0, 0, 4, 4, 4, ONE, a, 4, b, 4, ONE, a if off else c, 4)
    cublas.SgemmStridedBatched(handle, 0, 0, 4, 4, 4, ONE, a, 4, 0, b, 4, 0, ONE, c, 4, 16 - off, 2)
    inputs, outputs = pointers(a.address, b.address), pointers(c.address, c.address + 64 + 4 * off)
    cublas.SgemmBatched(handle, 0, 0, 4, 4, 4, ONE, inputs, 4, inputs, 4, ONE, outputs, 4, 2)
    cublas.Saxpy(handle, 8 + off, ONE, a, 1, b, -2)
    bias = floats(4 - off)
    lt_matmul(EPILOGUE=4, BIAS_POINTER=bias)
    workspace = cuda.Malloc(256)
    cublas.SetWorkspace(handle, workspace, 256)
    if off:
        cuda.Free(workspace)
    cublas.Sgemv(handle, 0, 4, 4, ONE, a, 4, b, 1, ONE, c, 1)
    cuda.DeviceSynchronize()


def null_in_a_batch():
    handle, a, c = cublas.Create(), floats(16), floats(32)
    inputs, outputs = pointers(a.address, 0), pointers(c.address, c.address + 64)
    cublas.SgemmBatched(handle, 0, 0, 4, 4, 4, ONE, inputs, 4, inputs, 4, ONE, outputs, 4, 2)
    cuda.DeviceSynchronize()
