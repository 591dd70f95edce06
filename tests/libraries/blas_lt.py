import ctypes
import itertools
import random

import torch
from torch.nn import functional

from binding import cublas, cublas_lt, cuda, number
from matrices import (
    TYPES,
    Matrices,
    blend,
    expect_numbers,
    on_device,
    prior_values,
    sample,
    scalar,
    weights,
    wide,
)
from tensors import Device, expect, space

HALF, BFLOAT, FLOAT = torch.float16, torch.bfloat16, torch.float32
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
WORKSPACE_BYTES = 1 << 20
# The compute type, the inputs, the output and the scalars.
KINDS = [
    ("16F", HALF, HALF, HALF),
    ("32F", HALF, HALF, FLOAT),
    ("32F", BFLOAT, FLOAT, FLOAT),
    ("32F", FLOAT, FLOAT, FLOAT),
    ("32F", torch.complex64, torch.complex64, torch.complex64),
    ("64F", torch.float64, torch.float64, torch.float64),
    ("32I", torch.int8, torch.int32, torch.int32),
]


def configure(kind, prefix, descriptor, **attributes):
    """Asks the library for each attribute's size."""
    for name, value in attributes.items():
        size = getattr(cublas_lt, f"{kind}GetAttribute")(descriptor, prefix + name, None, 0)
        data = ctypes.create_string_buffer(number(value).to_bytes(size, "little", signed=True))
        getattr(cublas_lt, f"{kind}SetAttribute")(descriptor, prefix + name, data, size)
    return descriptor


def workspace_size(result):
    """A cublasLtMatmulHeuristicResult_t has it after the algorithm's 64 bytes."""
    return int.from_bytes(bytes(result)[64:72], "little")


def layout(type_name, rows, columns, ld, **attributes):
    made = cublas_lt.MatrixLayoutCreate(type_name, rows, columns, ld)
    return configure("MatrixLayout", "CUBLASLT_MATRIX_LAYOUT_", made, **attributes)


def layout_of(matrix):
    return layout(
        *(matrix.type, matrix.rows, matrix.columns, matrix.ld),
        ORDER=int(matrix.row_major),
        BATCH_COUNT=matrix.count,
        STRIDED_BATCH_OFFSET=matrix.stride,
        BATCH_MODE=int(matrix.listed),
    )


class Session:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.handle = cublas_lt.Create() if seed % 2 else cublas.Create()
        self.stream, self.workspace = cuda.StreamCreate(), space(WORKSPACE_BYTES)
        self.storage = ctypes.create_string_buffer(256)

    def describe(self, compute, scalars, **attributes):
        types = f"CUBLAS_COMPUTE_{compute}", TYPES[scalars]
        if self.rng.randrange(2):
            made = cublas_lt.MatmulDescCreate(*types)
        else:
            made = ctypes.addressof(self.storage)
            cublas_lt.MatmulDescInit_internal(made, len(self.storage), *types)
        return configure("MatmulDesc", "CUBLASLT_MATMUL_DESC_", made, **attributes)

    def choose(self, how, layouts):
        """No algorithm, or one from the heuristics."""
        if self.rng.randrange(3) == 0:
            return None, 0
        wishes = cublas_lt.MatmulPreferenceCreate()
        limit = self.rng.choice([0, WORKSPACE_BYTES])
        configure("MatmulPreference", "CUBLASLT_MATMUL_PREF_", wishes, MAX_WORKSPACE_BYTES=limit)
        results, _ = cublas_lt.MatmulAlgoGetHeuristic(self.handle, how, *layouts, wishes, 3)
        needed = workspace_size(results[0])
        checked = cublas_lt.MatmulAlgoCheck(self.handle, how, *layouts, results[0])
        assert needed <= limit
        assert workspace_size(checked) == needed
        return results[0], needed

    def multiply(self, compute, scalars, alpha, beta, matrices, layouts=None, **attributes):
        a, b, c, d = matrices
        layouts = layouts or [layout_of(each) for each in matrices]
        how = self.describe(compute, scalars, TRANSA=a.operation, TRANSB=b.operation, **attributes)
        algo, needed = self.choose(how, layouts)
        cublas_lt.Matmul(
            *(self.handle, how, alpha, a, layouts[0], b, layouts[1], beta, c, layouts[2]),
            *(d, layouts[3], algo, self.workspace, needed, self.stream),
        )
        cuda.StreamSynchronize(self.stream)


def scalars_for(rng, mode, dtype, count, rows):
    """alpha and beta as values, and as they are passed; and the stride of alpha's batch."""
    alpha, beta = weights(rng, dtype)
    if mode < 2:
        return alpha, beta, scalar(alpha, dtype, mode), scalar(beta, dtype, mode), 0
    alpha = sample(dtype, count if mode == 4 else 1, rows, 1)
    if mode == 2:
        beta = sample(dtype, rows, 1)
        return alpha, beta, on_device(alpha), on_device(beta), 0
    if mode == 3:
        return alpha, 0, on_device(alpha), None, 0
    return alpha, beta, on_device(alpha), scalar(beta, dtype), rows


def plain_products(session):
    rng = session.rng
    for (compute, inputs, output, scalars), mode in itertools.product(KINDS, range(5)):
        count, m, n, k = rng.randint(1, 3), *(rng.randint(1, 12) for _ in range(3))
        alpha, beta, on_alpha, on_beta, stride = scalars_for(rng, mode, scalars, count, m)
        reads_c, listed = mode == 2 or beta != 0, rng.random() < 0.3
        a, b = sample(inputs, count, m, k), sample(inputs, count, k, n)
        c = prior_values(output, reads_c, count, m, n)
        on_a, on_b, on_c, on_d = (
            Matrices(rng, each, rng.choice(operations), 4, listed, rng.random() < 0.3)
            for each, operations in ((a, "NTC"), (b, "NTC"), (c, "N"), (c, "N"))
        )
        on_d = rng.choice([on_c, on_d])
        session.multiply(
            *(compute, scalars, on_alpha, on_beta, (on_a, on_b, on_c, on_d)),
            POINTER_MODE=mode,
            ALPHA_VECTOR_BATCH_STRIDE=stride,
        )
        expected = alpha * (wide(a) @ wide(b)) + (beta * wide(c) if reads_c else 0)
        rival = alpha * (a.to(scalars) @ b.to(scalars)) + (beta * c if reads_c else 0)
        expect_numbers(on_d.device, expected, rival)


def gelu(values):
    return functional.gelu(values, approximate="tanh")


def packed_mask(flags):
    bits = functional.pad(flags.int(), (0, 0, 0, -flags.shape[1] % 8)).unflatten(1, (-1, 8))
    return (bits << torch.arange(8)[:, None]).sum(2).to(torch.uint8)


def epilogue_results(name, a, b, c, bias, aux):
    """D, the gradient of the bias, and what goes to the auxiliary buffer; in the inputs' type."""
    before = 2 * (a @ b) + c + (bias if "BIAS" in name else 0)
    if name.startswith(("DRELU", "DGELU")):
        (after,) = torch.autograd.grad(
            (gelu if "GELU" in name else torch.relu)(aux.requires_grad_()), aux, before
        )
    else:
        after = gelu(before) if "GELU" in name else before.relu() if "RELU" in name else before
    terms = {"BGRADA": a, "BGRADB": b.mT}.get(name, after)
    return after, terms.sum(2, keepdim=True), before


def with_epilogue(session, name, dtype):
    rng = session.rng
    count, m, n, k = rng.randint(1, 2), rng.randint(1, 20), rng.randint(1, 9), rng.randint(1, 9)
    length, has_mask = n if name == "BGRADB" else m, "RELU" in name
    shapes = (m, k), (k, n), (m, n), (length, 1), (m, n)
    a, b, c, bias, aux = inputs = [sample(dtype, count, *shape) for shape in shapes]
    on_a, on_b = Matrices(rng, a, rng.choice("NT")), Matrices(rng, b, rng.choice("NT"))
    on_c, on_d, on_bias = Matrices(rng, c), Matrices(rng, c), Device(bias, [length + 1, 1, 1])
    ld, packing = (128, 8) if has_mask else (24, 1)
    on_aux = Device(
        packed_mask(aux > 0) if has_mask else aux, [ld * n // packing, 1, ld // packing]
    )
    session.multiply(
        *("32F", FLOAT, 2.0, 1.0, (on_a, on_b, on_c, on_d)),
        EPILOGUE=EPILOGUES[name],
        BIAS_POINTER=on_bias,
        BIAS_BATCH_STRIDE=length + 1,
        EPILOGUE_AUX_POINTER=on_aux,
        EPILOGUE_AUX_LD=ld,
        EPILOGUE_AUX_BATCH_STRIDE=ld * n,
    )
    exact = epilogue_results(name, *map(wide, inputs))
    rival = epilogue_results(name, *(each.float() for each in inputs))
    expect(on_d.device, exact[0], rival[0])
    expect(on_bias, *((exact[1], rival[1]) if "BGRAD" in name else (bias,)))
    if "AUX" in name:
        expect(on_aux, *((packed_mask(exact[2] > 0),) if has_mask else (exact[2], rival[2])))


EPILOGUES = {
    **{"RELU": 2, "BIAS": 4, "RELU_BIAS": 6, "RELU_AUX": 130, "RELU_AUX_BIAS": 134},
    **{"GELU": 32, "GELU_BIAS": 36, "GELU_AUX": 160, "GELU_AUX_BIAS": 164},
    **{"DRELU": 136, "DRELU_BGRAD": 152, "DGELU": 192, "DGELU_BGRAD": 208},
    **{"BGRADA": 256, "BGRADB": 512},
}


def products():
    session = Session(1)
    plain_products(session)
    for name, dtype in itertools.product(EPILOGUES, (FLOAT, HALF)):
        with_epilogue(session, name, dtype)


def block_scales(mode, outer, k):
    """The scales as they are stored, and the one for each element of an [outer, k] matrix."""
    rows, columns = {
        "OUTER_VEC_32F": (1, k),
        "VEC128_32F": (1, 128),
        "BLK128x128_32F": (128, 128),
    }.get(mode, (1, 32))
    shape = -(-outer // rows), -(-k // columns)
    scales = torch.rand(shape) + 0.5
    if mode == "VEC32_UE8M0":
        exponents = torch.randint(125, 129, shape, dtype=torch.uint8)
        scales = torch.exp2(exponents - 127.0)
        padded = functional.pad(exponents, (0, -shape[1] % 4, 0, -shape[0] % 128))
        stored = padded.reshape(-1, 4, 32, padded.shape[1] // 4, 4).permute(0, 3, 2, 1, 4)
    else:
        stored = functional.pad(scales, (0, -shape[1] % 4)) if rows > 1 else scales.T
    each = scales.repeat_interleave(rows, 0).repeat_interleave(columns, 1)
    return Device(stored), each[:outer, :k]


def fp8_products(session):
    rng = session.rng
    for types in (E4M3, E4M3, BFLOAT, E4M3), (E5M2, E4M3, HALF, E5M2), (E4M3, E5M2, FLOAT, FLOAT):
        shapes = (16, 32), (32, 5), (16, 5), (16, 5)
        a, b, c, d = (sample(t, 1, *shape) for t, shape in zip(types, shapes, strict=True))
        matrices = [Matrices(rng, x, op, 16) for x, op in zip((a, b, c, d), "TNNN", strict=True)]
        bias, amax = sample(HALF if HALF in types else BFLOAT, 16, 1), Device(torch.zeros(1))
        out_scale = 1 if types[3] == FLOAT else 0.25
        held = [Device(bias), *(scalar(each, FLOAT, True) for each in (0.5, 3, out_scale))]
        names = "BIAS_POINTER", "A_SCALE_POINTER", "B_SCALE_POINTER", "D_SCALE_POINTER"
        session.multiply(
            *("32F", FLOAT, 1.0, 2.0, matrices),
            **dict(zip(names, held, strict=True)),
            EPILOGUE=EPILOGUES["BIAS"],
            AMAX_D_POINTER=amax,
        )
        exact, rival = (1.5 * f(a) @ f(b) + 2 * f(c) + f(bias) for f in (wide, torch.Tensor.float))
        expect(matrices[3].device, out_scale * exact, out_scale * rival)
        expect(amax, exact.abs().max().reshape(1), rival.abs().max().reshape(1))

    for modes in (3, 3), (4, 5), (5, 4), (2, 2):
        names = {2: "VEC32_UE8M0", 3: "OUTER_VEC_32F", 4: "VEC128_32F", 5: "BLK128x128_32F"}
        a, b, d = sample(E4M3, 1, 144, 256), sample(E4M3, 1, 256, 132), sample(FLOAT, 1, 144, 132)
        on_a, on_b, on_d = (
            Matrices(rng, x, op, 16) for x, op in zip((a, b, d), "TNN", strict=True)
        )
        (of_a, for_a), (of_b, for_b) = map(
            block_scales, map(names.get, modes), (144, 132), (256, 256)
        )
        session.multiply(
            *("32F", FLOAT, 1.0, 0.0, (on_a, on_b, on_d, on_d)),
            **{"A_SCALE_MODE": modes[0], "A_SCALE_POINTER": of_a},
            **{"B_SCALE_MODE": modes[1], "B_SCALE_POINTER": of_b},
        )
        rival = (a.float() * for_a) @ (b.float() * for_b.T)
        expect(on_d.device, (wide(a) * for_a) @ (wide(b) * for_b.T), rival)


def tile_offset(order, row, column):
    """Within a group of 32 columns, by the words of cublasLt.h."""
    if order == 2:
        return row * 32 + column
    if order == 3:
        return row // 8 * 256 + row % 2 * 128 + column // 4 * 16 + row % 8 // 2 * 4 + column % 4
    return row // 32 * 1024 + ((row % 8 // 2 * 4 + row % 32 // 8) * 2 + row % 2) * 32 + column


class Tiled:
    def __init__(self, order, values):
        _, rows, columns = values.shape
        height = {2: 1, 3: 8, 4: 32}[order]
        ld = -(-rows // height) * height * 32
        row, column = torch.arange(rows)[:, None], torch.arange(columns)
        self.offsets = column // 32 * ld + tile_offset(order, row, column % 32)
        self.zeros = torch.zeros(-(-columns // 32) * ld, dtype=values.dtype)
        self.device = Device(self.zeros)
        self.address, self.operation = self.device.address, "CUBLAS_OP_N"
        self.layout = layout(TYPES[values.dtype], rows, columns, ld, ORDER=order)

    def expect(self, values):
        expect(self.device, self.zeros.index_put((self.offsets,), values[0].to(self.zeros.dtype)))


def transform(session, alpha, a, beta, b, c, device=False):
    how = configure(
        *("MatrixTransformDesc", "CUBLASLT_MATRIX_TRANSFORM_DESC_"),
        cublas_lt.MatrixTransformDescCreate("CUDA_R_32F"),
        POINTER_MODE=int(device),
        TRANSA=a.operation,
        TRANSB=b.operation if b else 0,
    )
    layouts = [x and (x.layout if isinstance(x, Tiled) else layout_of(x)) for x in (a, b, c)]
    alpha, beta = scalar(alpha, FLOAT, device), scalar(beta, FLOAT, device)
    cublas_lt.MatrixTransform(
        session.handle, how, alpha, a, layouts[0], beta, b, layouts[1], c, layouts[2], None
    )
    cuda.DeviceSynchronize()


def int8_products(session):
    rng = session.rng
    for order, output, scalars, alpha in (
        (3, torch.int32, torch.int32, 2),
        (4, torch.int8, FLOAT, 0.25),
    ):
        a, b = sample(torch.int8, 1, 9, 40), sample(torch.int8, 1, 35, 40)
        on_a, on_b, on_d = Tiled(2, a), Tiled(order, b), Tiled(2, sample(output, 1, 9, 35))
        for values, tiled in (a, on_a), (b, on_b):
            transform(session, 1, Matrices(rng, values), 0, None, tiled)
            tiled.expect(values)
        on_b.operation = "CUBLAS_OP_T"
        matrices = on_a, on_b, on_d, on_d
        passed = scalar(alpha, scalars), scalar(0, scalars)
        session.multiply("32I", scalars, *passed, matrices, [each.layout for each in matrices])
        limits = torch.iinfo(output)
        on_d.expect((alpha * wide(a) @ wide(b).mT).round().clamp(limits.min, limits.max))


def planar_product(session):
    a, b, d = (sample(torch.complex64, 1, 4, 4) for _ in range(3))
    planes = [Matrices(session.rng, torch.cat([x.real, x.imag]).half()) for x in (a, b, d, d)]
    layouts = [layout("CUDA_C_16F", 4, 4, x.ld, PLANE_OFFSET=2 * x.stride) for x in planes]
    passed = scalar(1j, torch.complex64), scalar(0, torch.complex64)
    session.multiply("32F", torch.complex64, *passed, planes, layouts)
    a, b = (torch.complex(x.real.half().double(), x.imag.half().double()) for x in (a, b))
    expect(planes[3].device, torch.cat([(1j * a @ b).real, (1j * a @ b).imag]))


def narrow_types():
    session = Session(2)
    rng = session.rng
    fp8_products(session)
    int8_products(session)
    planar_product(session)
    for _ in range(8):
        shape, (alpha, beta) = [rng.randint(1, 4) for _ in range(3)], weights(rng, FLOAT)
        a, b, c = (prior_values(rng.choice([HALF, FLOAT]), x, *shape) for x in (1, beta, 0))
        on_a, on_b, on_c = (
            Matrices(rng, each, rng.choice(operations), row_major=rng.random() < 0.5)
            for each, operations in ((a, "NT"), (b, "NT"), (c, "N"))
        )
        transform(session, alpha, on_a, beta, on_b, on_c, device=rng.random() < 0.5)
        expect(on_c.device, blend(alpha, wide(a), beta, b), blend(alpha, a.float(), beta, b))
