"""Stands in for TensorRT 8.2 or 10, each with its own calls only. A plan is the version and the ONNX file."""

import enum
import os
import weakref
from types import SimpleNamespace

import gpu
import ledger
import onnxruntime as ort
from ledger import fails, require

__version__ = os.environ.get("STANDIN_TENSORRT", "8.2.1.9")
_OLD = __version__.startswith("8.")

DataType = enum.Enum("DataType", {"FLOAT": "float32", "INT32": "int32", "INT64": "int64"})
BuilderFlag = enum.Enum("BuilderFlag", "FP16 INT8 OBEY_PRECISION_CONSTRAINTS")
NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"EXPLICIT_BATCH": 0})
if not _OLD:
    TensorIOMode = enum.Enum("TensorIOMode", "INPUT OUTPUT")
    MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")

builds = []
_plugins = []


class ILogger:
    INTERNAL_ERROR, ERROR, WARNING = range(3)


class Logger(ILogger):
    def __init__(self, severity):
        pass


def init_libnvinfer_plugins(logger, namespace):
    _plugins.append(namespace)


class Builder:
    platform_has_fast_int8 = not _OLD

    def __init__(self, logger):
        pass

    def create_network(self, flags):
        return SimpleNamespace()

    def create_builder_config(self):
        limit = {} if _OLD else {"set_memory_pool_limit": lambda pool, size: None}
        return SimpleNamespace(set_flag=lambda flag: None, **limit)

    def build_serialized_network(self, network, config):
        builds.append(__version__)
        return __version__.encode() + b"\n" + network.onnx


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, content):
        self._network.onnx = content
        return True


class _Native:
    """Freed with its last reference. It does not keep its maker alive, which must outlive it."""

    def __init__(self, maker):
        gpu.in_context()
        weakref.finalize(self, self._free, ledger.take("object"), weakref.ref(maker))

    @staticmethod
    def _free(handle, maker):
        ledger.give_back(handle, "object")
        if maker() is None:
            ledger.misuses.append("an object was freed after its maker")


class Runtime(_Native):
    def deserialize_cuda_engine(self, plan):
        require(_plugins, "the plugins are registered first")
        version, _, onnx = plan.partition(b"\n")
        if fails("load") or version.decode() != __version__:
            return None
        return (_OldEngine if _OLD else _NewEngine)(self, onnx)


class _Engine(_Native):
    def __init__(self, runtime, onnx):
        super().__init__(runtime)
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = ort.InferenceSession(onnx, options)
        types = {"tensor(float)": DataType.FLOAT, "tensor(int32)": DataType.INT32}
        types["tensor(int64)"] = DataType.INT32 if _OLD else DataType.INT64
        self._inputs = [value.name for value in self._session.get_inputs()]
        values = self._session.get_inputs() + self._session.get_outputs()[::-1]  # not the file's order
        self._ports = {value.name: (tuple(value.shape), types[value.type]) for value in values}

    def create_execution_context(self):
        return (_OldContext if _OLD else _NewContext)(self)


class _OldEngine(_Engine):
    num_bindings = property(lambda self: len(self._ports))

    def get_binding_name(self, index):
        return list(self._ports)[index]

    def get_binding_shape(self, index):
        return self._ports[self.get_binding_name(index)][0]

    def get_binding_dtype(self, index):
        return self._ports[self.get_binding_name(index)][1]

    def binding_is_input(self, index):
        return self.get_binding_name(index) in self._inputs


class _NewEngine(_Engine):
    num_io_tensors = property(lambda self: len(self._ports))

    def get_tensor_name(self, index):
        return list(self._ports)[index]

    def get_tensor_shape(self, name):
        return self._ports[name][0]

    def get_tensor_dtype(self, name):
        return self._ports[name][1]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name in self._inputs else TensorIOMode.OUTPUT


class _Context(_Native):
    def __init__(self, engine):
        super().__init__(engine)
        self._session, self._ports, self._inputs = engine._session, engine._ports, engine._inputs
        self._addresses = {}

    def _enqueue(self, stream):
        require(self._addresses.keys() == self._ports.keys(), "every tensor has an address")
        arrays = {
            name: ledger.typed(self._addresses[name], "device memory", shape, dtype.value)
            for name, (shape, dtype) in self._ports.items()
        }
        outputs = [name for name in arrays if name not in self._inputs]

        def compute():
            results = self._session.run(outputs, {name: arrays[name] for name in self._inputs})
            for name, result in zip(outputs, results, strict=True):
                arrays[name][...] = result

        if fails("execute"):
            return False
        gpu.enqueue(stream, compute)
        return True


class _OldContext(_Context):
    def execute_async_v2(self, bindings, stream_handle):
        self._addresses = dict(zip(self._ports, bindings, strict=True))
        return self._enqueue(stream_handle)


class _NewContext(_Context):
    def set_tensor_address(self, name, address):
        self._addresses[name] = address

    def execute_async_v3(self, stream_handle):
        return self._enqueue(stream_handle)
