"""Huawei Ascend through pyACL, on the chip itself (Atlas 200 DK) or on the host of a card (Atlas 300I)."""

import atexit
import contextlib
import functools
from typing import Any, List, NamedTuple, Tuple

import numpy as np

from edgekit.runtime.bundle import Bundle, Tensors
from edgekit.runtime.engines.base import (
    Engine,
    Port,
    as_declared,
    bytes_of,
    checked,
    compiled_binary,
    declared_outputs,
    vendor_module,
)
from edgekit.runtime.errors import InputError, ToolError

_DEVICE = 0
_RUNS_ON_CHIP = 0
_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE = 1, 2, 3
_HUGE_PAGES_FIRST = 0
_INITIALISED_TWICE = 100002
_TYPES = dict(enumerate(["f4", "f2", "i1", "i4", "u1", None, "i2", "u2", "u4", "i8", "u8", "f8", "?"]))
_CAUSES = {
    100000: "a parameter is wrong",
    100001: "ACL is not initialised",
    107001: "there is no such device",
    107002: "this thread has no context",
    145002: "the model file cannot be read",
    207001: "the device is out of memory",
    507011: "the model failed on the device",
}


class _Buffer(NamedTuple):
    port: Port
    device: int


class _Staging:
    """Host memory that an output is copied to. An older pyACL knows NumPy arrays, a newer one bytes."""

    def __init__(self, acl: Any, port: Port, cleanup: contextlib.ExitStack) -> None:
        self._util, self._port = acl.util, port
        self._array = None
        if hasattr(acl.util, "ptr_to_bytes"):
            self.address = _value("rt.malloc_host", acl.rt.malloc_host(bytes_of(port)))
            cleanup.callback(acl.rt.free_host, self.address)
        else:
            self._array = np.empty(port.shape, port.dtype)
            self.address = acl.util.numpy_to_ptr(self._array)

    def read(self) -> np.ndarray:
        if self._array is not None:
            return self._array
        return np.frombuffer(self._util.ptr_to_bytes(self.address, bytes_of(self._port)), self._port.dtype)


def _check(call: str, code: int) -> None:
    if code:
        cause = _CAUSES.get(code, "see the logs under ~/ascend/log")
        raise ToolError(f"acl.{call} failed with error {code}: {cause}.")


def _value(call: str, returned: Tuple[Any, int]) -> Any:
    _check(call, returned[1])
    return returned[0]


@functools.lru_cache(maxsize=None)
def _started() -> Any:
    """pyACL starts once in a process and cannot start again, so it ends only with the process."""
    acl = vendor_module("acl", "It comes with CANN: source its set_env.sh first.")
    code = acl.init()
    if code != _INITIALISED_TWICE:  # if the user's program started it, that program ends it
        _check("init", code)
        atexit.register(acl.finalize)
    _check("rt.set_device", acl.rt.set_device(_DEVICE))
    atexit.register(acl.rt.reset_device, _DEVICE)
    return acl


class AscendEngine(Engine):
    def _open(self, bundle: Bundle) -> None:
        acl = self._acl = _started()
        chip = acl.get_soc_name()
        _require_chip(bundle, chip)
        path = compiled_binary(bundle)
        self._context = _value("rt.create_context", acl.rt.create_context(_DEVICE))
        self._cleanup.callback(acl.rt.destroy_context, self._context)
        on_chip = _value("rt.get_run_mode", acl.rt.get_run_mode()) == _RUNS_ON_CHIP
        self._copy_in = _DEVICE_TO_DEVICE if on_chip else _HOST_TO_DEVICE
        self._copy_out = _DEVICE_TO_DEVICE if on_chip else _DEVICE_TO_HOST
        self._model = _value("mdl.load_from_file", acl.mdl.load_from_file(path))
        self._cleanup.callback(acl.mdl.unload, self._model)
        self._description = acl.mdl.create_desc()
        self._cleanup.callback(acl.mdl.destroy_desc, self._description)
        _check("mdl.get_desc", acl.mdl.get_desc(self._description, self._model))
        self._declared = declared_outputs(bundle)
        self._input_set, self._inputs = self._allocate("input", [i["name"] for i in bundle.deploy["inputs"]])
        self._output_set, self._outputs = self._allocate("output", [port.name for port in self._declared])
        self._staging = [_Staging(acl, buffer.port, self._cleanup) for buffer in self._outputs]
        # Releases run last in, first out, and need the context in whichever thread closes.
        self._cleanup.callback(acl.rt.set_context, self._context)
        self.details = {"chip": chip, "acl_mode": "device" if on_chip else "host"}

    def _allocate(self, side: str, names: List[str]) -> Tuple[Any, List[_Buffer]]:
        """ATC renames tensors but keeps their order, so they are matched by position."""
        acl = self._acl
        count = getattr(acl.mdl, f"get_num_{side}s")(self._description)
        if count != len(names):
            raise ToolError(
                f"The .om file has {count} {side}s and the bundle {len(names)}. Compile it again."
            )
        dataset = acl.mdl.create_dataset()
        self._cleanup.callback(acl.mdl.destroy_dataset, dataset)
        buffers = []
        for index, name in enumerate(names):
            where = (self._description, index)
            size = getattr(acl.mdl, f"get_{side}_size_by_index")(*where)
            dims = _value(f"mdl.get_{side}_dims", getattr(acl.mdl, f"get_{side}_dims")(*where))["dims"]
            port = Port(name, tuple(dims), _TYPES[getattr(acl.mdl, f"get_{side}_data_type")(*where)])
            buffers.append(self._buffer(dataset, port, size))
        return dataset, buffers

    def _buffer(self, dataset: Any, port: Port, size: int) -> _Buffer:
        acl = self._acl
        if bytes_of(port) > size:
            raise ToolError(f"The .om file gives {port.name!r} the shape {port.shape} but only {size} bytes.")
        device = _value("rt.malloc", acl.rt.malloc(size, _HUGE_PAGES_FIRST))
        self._cleanup.callback(acl.rt.free, device)
        handle = acl.create_data_buffer(device, size)
        self._cleanup.callback(acl.destroy_data_buffer, handle)
        _value("mdl.add_dataset_buffer", acl.mdl.add_dataset_buffer(dataset, handle))
        return _Buffer(port, device)

    def _run(self, feeds: Tensors) -> Tensors:
        acl = self._acl
        _check("rt.set_context", acl.rt.set_context(self._context))
        for port, device in self._inputs:
            self._upload(np.ascontiguousarray(checked(feeds, port), port.dtype), device)
        _check("mdl.execute", acl.mdl.execute(self._model, self._input_set, self._output_set))
        for (port, device), staging in zip(self._outputs, self._staging):
            size = bytes_of(port)
            _check("rt.memcpy", acl.rt.memcpy(staging.address, size, device, size, self._copy_out))
        return {port.name: as_declared(out.read(), port) for port, out in zip(self._declared, self._staging)}

    def _upload(self, array: np.ndarray, device: int) -> None:
        util = self._acl.util
        if hasattr(util, "bytes_to_ptr"):
            content = array.tobytes()  # must stay referenced until the copy has ended
            source = util.bytes_to_ptr(content)
        else:
            source = util.numpy_to_ptr(array)
        _check("rt.memcpy", self._acl.rt.memcpy(device, array.nbytes, source, array.nbytes, self._copy_in))


def _require_chip(bundle: Bundle, chip: str) -> None:
    wanted = bundle.target["vendor"]["soc_version"]
    if chip != wanted:
        raise InputError(
            f"The bundle is for {wanted}, but this board's chip is {chip}. "
            f'Set `soc_version = "{chip}"` under [target] in edgekit.toml and compile again.'
        )
