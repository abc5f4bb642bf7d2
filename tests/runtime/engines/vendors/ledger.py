"""What the stand-ins for the vendors' modules share: what is still held, and a way to make a call fail.

A call that the real module would reject or crash on is recorded in `misuses`, even if its error is swallowed.
"""

import atexit
import ctypes
import itertools
import sys

import numpy as np

held = {}  # handle: kind
misuses = []
failing = {}  # the name of a call: how many more times it succeeds
memory = {}  # address: bytes, as an array
_handles = itertools.count(1)


def require(condition, rule):
    if not condition:
        misuses.append(rule)
        raise AssertionError(rule)


def fails(call):
    if call in failing:
        failing[call] -= 1
    return failing.get(call) == -1


def take(kind):
    handle = next(_handles)
    held[handle] = kind
    return handle


def give_back(handle, kind):
    require(held.pop(handle, None) == kind, f"only a live {kind} can be released")
    memory.pop(handle, None)


def allocate(kind, size):
    """Host memory has a real address. Device memory has one that would crash if the host touched it."""
    require(type(size) is int and size > 0, "a size is a positive int")
    array = np.full(size, 0xAB, np.uint8)
    address = array.ctypes.data if kind == "host memory" else take(kind)
    held[address], memory[address] = kind, array
    return address


def region(address, kind, size):
    require(held.get(address) == kind, f"the address is of live {kind}")
    require(size <= len(memory[address]), "a copy stays inside its buffer")
    return memory[address][:size]


def typed(address, kind, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    require(len(memory.get(address, ())) == size, "a buffer has its tensor's size")
    return region(address, kind, size).view(dtype).reshape(shape)


def value_of(argument, kind):
    require(
        isinstance(argument, kind), f"the argument is a {kind.__name__}, or ctypes would cut it to 32 bits"
    )
    return argument.value


def put(reference, value):
    require(isinstance(reference._obj, ctypes.c_void_p), "a pointer is returned through a c_void_p")
    reference._obj.value = value


@atexit.register
def report():
    if held or misuses:
        print("stand-in: held", sorted(held.values()), "misuses", misuses, file=sys.stderr)
