"""Calls CUDA from frames of many kinds, and prints the stacks that Python itself sees there.

Each call is a cudaMalloc, told from the others by its size. Runs on CPython 3.9 and later.
"""

import asyncio
import atexit
import ctypes
import itertools
import json
import os
import random
import sys
import threading
import time

runtime = ctypes.CDLL(sys.argv[1])
sizes = itertools.count(1)
expected = {}


def mark():
    size, stack, frame = next(sizes), [], sys._getframe(1)
    while frame:
        stack.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    expected[size] = stack
    assert runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size)) == 0


class Resource:
    def __init__(self, is_marked=True):
        if is_marked:
            mark()

    def __del__(self):
        if hasattr(self, "is_last"):
            mark()


def leave_frame():
    resource = Resource(False)
    resource.is_last = True


def generate():
    yield mark()
    yield from (mark() for _ in range(2))


async def wait():
    await asyncio.sleep(0)
    mark()


def descend(depth):
    return descend(depth - 1) if depth else mark()


def handle():
    try:
        raise KeyError
    except KeyError:
        mark()
    finally:
        max([1, 2], key=lambda _: mark() or 0)


def compile_many():
    """Line tables with steps of all sizes, in code that is freed so that its address is reused."""
    generator = random.Random(1)
    for number in range(60):
        gaps = ["\n" * generator.choice([1, 2, 3, 40, 130, 300, 5000]) for _ in range(4)]
        filler = "x = " + " + ".join(["len('')"] * generator.choice([1, 30, 90]))
        source = "{}for _ in 1, 2:{} {filler}{} max({}mark() or 0, 0, key=abs) or mark()".format(
            *gaps, filler=filler
        )
        exec(compile(source, f"<generated {number}>", "exec"))
    for number in range(10, 40):
        exec(compile("mark()", f"<cell {number}>", "exec"))
    for name, file in [("é", "café.py"), ("步", "/数据/训练.py"), ("𠮷", "🙂.py")]:
        exec(compile(f"def {name}():\n mark()\n{name}()", file, "exec"), {"mark": mark})


def reuse_addresses():
    """Each function is freed at once, and the next ones take its place."""
    for number in range(100, 130):
        names = {"mark": mark}
        exec(compile(f"def f{number}():\n mark()", "<brief>", "exec"), names)
        names.pop(f"f{number}")()
        for cell in "ab":
            exec(compile("mark()", f"<after {number}{cell}>", "exec"))


def all_kinds():
    for count in range(300):  # Until the interpreter has specialised the call.
        Resource(count % 100 == 99)
    leave_frame()
    list(generate())
    asyncio.run(wait())
    descend(200)
    handle()
    ctypes.CFUNCTYPE(None)(mark)()
    compile_many()
    reuse_addresses()


def compare():
    atexit.register(lambda: mark() or print(json.dumps(expected)))
    all_kinds()
    threads = [threading.Thread(target=all_kinds) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def spin(depth):
    while not depth:
        runtime.cudaFree(None)
    spin(depth - 1)


def end_amid_calls():
    """The interpreter frees the frames of daemon threads while they are inside calls."""
    runtime.cudaFree(None)
    for _ in range(4):
        threading.Thread(target=spin, args=[100], daemon=True).start()
    time.sleep(0.1)
    child = os.fork()
    if not child:
        runtime.cudaFree(None)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


globals()[sys.argv[2]]()
