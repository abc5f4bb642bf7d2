"""A GPU whose work waits in its stream until someone synchronises, and libcudart as ctypes would show it."""

import ctypes
import threading

import ledger
from ledger import fails, require

streams = {}  # handle: the work that waits
thread = threading.local()
uses_contexts = False  # with PyCUDA, each thread must push the context; libcudart sees to that itself


def in_context():
    require(not uses_contexts or getattr(thread, "depth", 0), "this thread has the CUDA context")


def create_stream():
    handle = ledger.take("stream")
    streams[handle] = []
    return handle


def enqueue(stream, work):
    in_context()
    require(ledger.held.get(stream) == "stream", "the stream is live")
    streams[stream].append(work)


def copy(stream, target, source, size, inward):
    kinds = ("device memory", "host memory") if inward else ("host memory", "device memory")
    to, from_ = ledger.region(target, kinds[0], size), ledger.region(source, kinds[1], size)
    enqueue(stream, lambda: to.__setitem__(..., from_))


def synchronize(stream):
    in_context()
    while streams[stream]:
        streams[stream].pop(0)()


def _allocator(kind):
    def allocate(pointer, size):
        if fails(kind):
            return 2
        ledger.put(pointer, ledger.allocate(kind, ledger.value_of(size, ctypes.c_size_t)))
        return 0

    return allocate


def _address(pointer):
    return ledger.value_of(pointer, ctypes.c_void_p)


class cudart:
    cudaMalloc, cudaMallocHost = _allocator("device memory"), _allocator("host memory")

    def cudaGetErrorString(code):
        require(cudart.cudaGetErrorString.restype is ctypes.c_char_p, "the result is declared as text")
        return b"out of memory"

    def cudaFree(pointer):
        ledger.give_back(_address(pointer), "device memory")

    def cudaFreeHost(pointer):
        ledger.give_back(_address(pointer), "host memory")

    def cudaStreamCreate(pointer):
        ledger.put(pointer, create_stream())

    def cudaStreamDestroy(stream):
        ledger.give_back(_address(stream), "stream")

    def cudaStreamSynchronize(stream):
        synchronize(_address(stream))

    def cudaMemcpyAsync(target, source, size, kind, stream):
        size = ledger.value_of(size, ctypes.c_size_t)
        copy(_address(stream), _address(target), _address(source), size, {1: True, 2: False}[kind])
