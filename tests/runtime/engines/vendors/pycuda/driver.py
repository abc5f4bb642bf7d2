"""Stands in for `pycuda.driver`."""

import weakref

import gpu
import ledger
import numpy as np
from ledger import fails, require


class Error(Exception):
    pass


def init():
    gpu.uses_contexts = True


class Device:
    def __init__(self, number):
        require(gpu.uses_contexts and number == 0, "init comes first, and there is one GPU")

    def make_context(self):
        require("process" not in ledger.held.values(), "a Jetson has memory for one context")
        return Context()


class Context:
    def __init__(self):
        self._handle = ledger.take("process")
        self.push()

    def push(self):
        gpu.thread.depth = getattr(gpu.thread, "depth", 0) + 1

    def pop(self):
        gpu.in_context()
        gpu.thread.depth -= 1

    def detach(self):
        require(not gpu.thread.depth, "PyCUDA aborts if a context is still pushed at exit")
        ledger.give_back(self._handle, "process")


class Stream:
    def __init__(self):
        gpu.in_context()
        self.handle = gpu.create_stream()
        weakref.finalize(self, ledger.give_back, self.handle, "stream")

    def synchronize(self):
        gpu.synchronize(self.handle)


class DeviceAllocation:
    def __init__(self, size):
        self._address = ledger.allocate("device memory", size)

    def __int__(self):
        return self._address

    def free(self):
        gpu.in_context()
        ledger.give_back(self._address, "device memory")


def mem_alloc(size):
    gpu.in_context()
    if fails("device memory"):
        raise Error("cuMemAlloc failed: out of memory")
    return DeviceAllocation(size)


def pagelocked_empty(shape, dtype):
    gpu.in_context()
    if fails("host memory"):
        raise Error("cuMemHostAlloc failed: out of memory")
    address = ledger.allocate("host memory", int(np.prod(shape)) * np.dtype(dtype).itemsize)
    array = ledger.typed(address, "host memory", shape, dtype)
    weakref.finalize(array, ledger.give_back, address, "host memory")
    return array


def memcpy_htod_async(device, host, stream):
    gpu.copy(stream.handle, int(device), host.ctypes.data, host.nbytes, inward=True)


def memcpy_dtoh_async(host, device, stream):
    gpu.copy(stream.handle, host.ctypes.data, int(device), host.nbytes, inward=False)
