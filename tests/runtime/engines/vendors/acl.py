"""Stands in for pyACL. It runs the .om files of the stand-in `atc`."""

import sys
import threading
from types import SimpleNamespace

import ledger
import numpy as np
from ledger import fails, require

from tests.backends.ascend.chip import OfflineModel

soc_name = "Ascend310"
run_mode = 1  # 0: the program runs on the chip

_TYPES = {"float32": 0, "float16": 1, "int32": 3, "uint8": 4, "int64": 9}
_process = SimpleNamespace(library=None, ended=False, device=None)
_thread = threading.local()
_objects = {}
_lent = {}


def init():
    require(not _process.ended, "ACL cannot start again after finalize")
    if _process.library:
        return 100002
    _process.library = ledger.take("process")
    return 0


def finalize():
    require(list(ledger.held.values()) == ["process"], "everything is released before finalize")
    ledger.give_back(_process.library, "process")
    _process.ended = True
    return 0


def get_soc_name():
    return soc_name


def _in_context():
    require(ledger.held.get(getattr(_thread, "context", None)) == "context", "this thread has a live context")


def _create(kind, content):
    handle = ledger.take(kind)
    _objects[handle] = content
    return handle


def _release(kind, needs_context=True):
    def release(handle):
        if needs_context:
            _in_context()
        ledger.give_back(handle, kind)
        return 0

    return release


def _allocator(kind):
    def allocate(size, policy=0):
        _in_context()
        return (0, 207001) if fails(kind) else (ledger.allocate(kind, size), 0)

    return allocate


def create_data_buffer(address, size):
    ledger.region(address, "device memory", size)
    return _create("data buffer", address)


destroy_data_buffer = _release("data buffer")


class rt:
    malloc, malloc_host = _allocator("device memory"), _allocator("host memory")
    free, free_host = _release("device memory"), _release("host memory")
    destroy_context = _release("context", needs_context=False)

    def set_device(number):
        require(_process.library and number == 0, "init comes first, and there is one device")
        _process.device = ledger.take("process")
        return 0

    def reset_device(number):
        ledger.give_back(_process.device, "process")
        return 0

    def create_context(number):
        require(_process.device, "set_device comes first")
        _thread.context = ledger.take("context")
        return _thread.context, 0

    def set_context(context):
        _thread.context = context
        _in_context()
        return 0

    def get_run_mode():
        return run_mode, 0

    def memcpy(target, room, source, count, kind):
        _in_context()
        inward = source in _lent
        require(kind == (3 if run_mode == 0 else 1 if inward else 2), "the kind of copy fits the run mode")
        require(count <= room, "the copy fits")
        if inward:
            ledger.region(target, "device memory", room)[:count] = _bytes_at(source)[:count]
        else:
            host = _bytes_at(target) if target in _lent else ledger.region(target, "host memory", room)
            host[:count] = ledger.region(source, "device memory", count)
        return 0


def _lend(owner):
    """A pointer into a Python object, which the caller must keep alive."""
    require(isinstance(owner, bytes) or owner.flags.c_contiguous, "an array is contiguous")
    _lent[id(owner)] = owner
    return id(owner)


def _bytes_at(pointer):
    require(sys.getrefcount(_lent[pointer]) > 2, "what a pointer points into is still referenced")
    return np.frombuffer(_lent[pointer], np.uint8)


util = SimpleNamespace(
    bytes_to_ptr=_lend,
    ptr_to_bytes=lambda pointer, size: ledger.region(pointer, "host memory", size).tobytes(),
)
old_util = SimpleNamespace(numpy_to_ptr=_lend)


def _describer(side, answer):
    return lambda description, *index: answer(getattr(_objects[description], side), *index)


class mdl:
    unload, destroy_desc, destroy_dataset = _release("model"), _release("description"), _release("dataset")

    def load_from_file(path):
        _in_context()
        require(isinstance(path, str), "the path is a str")
        if fails("load"):
            return 0, 145002
        model = OfflineModel(path)
        require(model.soc_version == soc_name, "the model was compiled for this chip")
        return _create("model", (model, _thread.context)), 0

    def create_desc():
        return _create("description", None)

    def get_desc(description, model):
        _objects[description] = _objects[model][0]
        return 0

    def create_dataset():
        return _create("dataset", [])

    def add_dataset_buffer(dataset, buffer):
        _objects[dataset].append(_objects[buffer])
        return dataset, 0

    def execute(handle, inputs, outputs):
        model, context = _objects[handle]
        require(
            ledger.held.get(handle) and getattr(_thread, "context", None) == context, "the model's context"
        )
        if fails("execute"):
            return 507011
        fed, written = (
            [
                ledger.typed(at, "device memory", *port[1:])
                for at, port in zip(_objects[dataset], ports, strict=True)
            ]
            for dataset, ports in ((inputs, model.inputs), (outputs, model.outputs))
        )
        for array, result in zip(written, model.run(fed), strict=True):
            array[...] = result
        return 0


for _side in ("input", "output"):
    for _name, _answer in {
        f"get_num_{_side}s": len,
        f"get_{_side}_size_by_index": lambda ports, i: int(np.prod(ports[i][1])) * ports[i][2].itemsize,
        f"get_{_side}_data_type": lambda ports, i: _TYPES[ports[i][2].name],
        f"get_{_side}_dims": lambda ports, i: ({"name": f"renamed:{i}", "dims": list(ports[i][1])}, 0),
    }.items():
        setattr(mdl, _name, _describer(f"{_side}s", _answer))
