"""Jobs that name their algorithms, for replay on a card that has others."""

import contextlib

import torch

from binding import Failed, cublas_lt, cudnn
from blas_lt import configure, layout, workspace_size
from convolution_case import ORDER, PLAIN, Case, upload
from tensors import Device, scalar, space


def multiply(algorithm):
    handle, types = cublas_lt.Create(), ["CUDA_R_32F"] * 5
    how = cublas_lt.MatmulDescCreate("CUBLAS_COMPUTE_32F", types[0])
    square = layout(types[0], 4, 4, 4)
    wishes = cublas_lt.MatmulPreferenceCreate()
    limit = 1024 if algorithm else 0
    configure("MatmulPreference", "CUBLASLT_MATMUL_PREF_", wishes, MAX_WORKSPACE_BYTES=limit)
    (result,), _ = cublas_lt.MatmulAlgoGetHeuristic(handle, how, *[square] * 4, wishes, 1)
    needed = workspace_size(result)
    a, b, c = (Device(torch.randn(4, 4)) for _ in range(3))
    cublas_lt.Matmul(
        *(handle, how, scalar(1, a.dtype), a, square, b, square, scalar(0, a.dtype), c, square),
        *(c, square, result, space(needed), needed, None),
    )


def use(algorithm):
    """Algorithm 0 needs no workspace, and 1 needs some."""
    handle, case = cudnn.Create(), Case()
    for direction in ORDER:
        tensors = upload(case.values(torch.float32))
        case.run(handle, direction, tensors, int(algorithm))
        # As a framework does, to find those that work.
        ask = getattr(cudnn, f"GetConvolution{direction}WorkspaceSize")
        for other in range(3):
            with contextlib.suppress(Failed):
                ask(handle, *case.descriptors(direction, tensors), other)
    multiply(int(algorithm))


def give_too_little():
    case = Case()
    case.run(cudnn.Create(), "Forward", upload(case.values(torch.float32)), PLAIN + 1, room=(4, 4))
