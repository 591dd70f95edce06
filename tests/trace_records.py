"""Reads and rewrites a trace's records by docs/trace-format.md alone, without culprit's code."""

import ctypes

from tests.recorder import rows

EDGES = [0, 1, 2, 255, 2**31 - 1, 2**31, 2**32 - 1, 2**47, 2**63, 2**64 - 1]
ENTER, EXIT = 1, 2
ZSTD = ctypes.CDLL("libzstd.so.1")
XXHASH = ctypes.CDLL("libxxhash.so.0")
XXHASH.XXH3_64bits.restype = ctypes.c_int64


def unpack(data, size):
    buffer = ctypes.create_string_buffer(size)
    assert (
        ZSTD.ZSTD_decompress(buffer, ctypes.c_size_t(size), data, ctypes.c_size_t(len(data)))
        == size
    )
    return buffer.raw


def store_block(trace, block, data):
    size = ctypes.c_size_t(len(data))
    buffer = ctypes.create_string_buffer(len(data) + 1024)
    packed = ZSTD.ZSTD_compress(buffer, ctypes.c_size_t(len(buffer)), data, size, 1)
    values = len(data), XXHASH.XXH3_64bits(data, size), buffer.raw[:packed], block
    rows(trace, "UPDATE blocks SET size = ?, checksum = ?, data = ? WHERE id = ?", *values)


def blocks(trace):
    return {
        id: unpack(data, size)
        for id, data, size in rows(trace, "SELECT id, data, size FROM blocks")
    }


def records(data):
    end = 0
    while end < len(data):
        start = end + 4
        end = start + int.from_bytes(data[end : end + 3], "little")
        yield data[start - 1], data[start:end]


def joined(listed):
    """The reverse of `records`."""
    return b"".join(len(body).to_bytes(3, "little") + bytes([kind]) + body for kind, body in listed)


def take_number(body):
    number = shift = 0
    while True:
        byte = body.pop(0)
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return number


def encode(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + encode(number >> 7)


def parse(body, opening):
    """The opening numbers, and the arguments by position."""
    body = list(body)
    numbers = [take_number(body) for _ in range(opening)]
    arguments = {}
    while body:
        key, value = take_number(body), take_number(body)
        arguments[key >> 1] = bytes(body.pop(0) for _ in range(value)) if key & 1 else value
    return numbers, arguments


def build(kind, numbers, arguments):
    body = b"".join(map(encode, numbers))
    for position, value in arguments.items():
        is_bytes = isinstance(value, bytes)
        body += encode(position << 1 | is_bytes)
        body += encode(len(value)) + value if is_bytes else encode(value)
    return joined([(kind, body)])


def rewrite(trace, change):
    """Passes each record through `change`, and stores it under a right checksum."""
    openings = {1: 6, 2: 3, 3: 5, 4: 1, 5: 2, 7: 3, 8: 2, 9: 2, 10: 2}
    for block, data in blocks(trace).items():
        changed = (change(kind, *parse(body, openings[kind])) for kind, body in records(data))
        store_block(trace, block, b"".join(build(*each) for each in changed))
