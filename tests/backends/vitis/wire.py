"""XIR files by their field numbers, with no protobuf library and none of edgekit's code."""

import struct
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace


def varint(data, at):
    number = shift = 0
    while True:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return number, at


def fields(data):
    found, at = defaultdict(list), 0
    while at < len(data):
        tag, at = varint(data, at)
        if tag & 7 == 0:
            value, at = varint(data, at)
        else:
            size, at = varint(data, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
            value, at = data[at : at + size], at + size
        found[tag >> 3].append(value)
    return found


def signed(number):
    return number - 2**64 if number >= 2**63 else number


def packed(chunks):
    data, numbers, at = b"".join(chunks), [], 0
    while at < len(data):
        number, at = varint(data, at)
        numbers.append(signed(number))
    return numbers


def floats(data):
    return list(struct.unpack(f"<{len(data) // 4}f", data))


VALUES = {
    4: bool,
    5: signed,
    8: int,
    9: lambda raw: floats(raw)[0],
    11: bytes.decode,
    12: lambda raw: b"".join(fields(raw)[1]),
    14: lambda raw: packed(fields(raw)[1]),
    18: lambda raw: floats(b"".join(fields(raw)[1])),
}


def attributes(entries):
    found = {}
    for entry in map(fields, entries):
        ((kind, (raw,)),) = fields(entry[2][0]).items()
        found[entry[1][0].decode()] = VALUES.get(kind, lambda raw: raw)(raw)
    return found


def read_op(raw):
    op = fields(raw)
    tensor = fields(op[5][0])
    return SimpleNamespace(
        name=op[1][0].decode(),
        type=op[2][0].decode(),
        attrs=attributes(op[3]),
        args={arg[1][0].decode(): [name.decode() for name in arg[2]] for arg in map(fields, op[4])},
        dims=packed(tensor[2]),
        dtype=(sum(tensor[5]), sum(tensor[6])),
        raw=raw,
    )


def read(path):
    """The ops by name, and the attributes of each of the root's children."""
    graph = fields(Path(path).read_bytes())
    ops = list(map(read_op, graph[5]))
    assert len({op.name for op in ops}) == len(ops), "duplicate op name"
    children = [attributes(fields(child)[5]) for root in graph[10] for child in fields(root)[10]]
    return {op.name: op for op in ops}, children


def encode(number, value):
    """One field: a whole number, text or bytes."""
    if isinstance(value, int):
        return encode_varint(number << 3) + encode_varint(value)
    data = value.encode() if isinstance(value, str) else value
    return encode_varint(number << 3 | 2) + encode_varint(len(data)) + data


def encode_varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + encode_varint(number >> 7)
