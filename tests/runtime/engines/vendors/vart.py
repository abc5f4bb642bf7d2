"""Stands in for VART. The real one aborts the process wherever this one records a misuse."""

import threading
import weakref
from types import SimpleNamespace

import ledger
import numpy as np
from ledger import fails, require

FINGERPRINT = 0x101000056010407


def _tensors(ports):
    """In another order than the file's, and renamed as the compiler does."""
    return [
        SimpleNamespace(
            name=f"{port.name}_fix", dims=port.dims, get_attr={"fix_point": port.fix_point}.__getitem__
        )
        for port in reversed(ports)
    ]


def _free(handle, graph):
    ledger.give_back(handle, "runner")
    if graph() is None:
        ledger.misuses.append("a runner outlived its graph")


class Runner:
    @classmethod
    def create_runner(cls, subgraph, mode):
        require(mode == "run" and subgraph.get_attr("device") == "DPU", "a runner runs a DPU subgraph")
        require(subgraph.get_attr("dpu_fingerprint") == FINGERPRINT, "CHECK fingerprint fail")
        runner = cls()
        runner._graph, runner._busy, runner._job = subgraph.graph, threading.Lock(), None
        weakref.finalize(runner, _free, ledger.take("runner"), subgraph.graph)
        return runner

    def get_input_tensors(self):
        return _tensors(self._graph().model.inputs)

    def get_output_tensors(self):
        return _tensors(self._graph().model.outputs)

    def execute_async(self, inputs, outputs):
        require(self._busy.acquire(blocking=False), "a runner has one job at a time")
        tensors = self.get_input_tensors() + self.get_output_tensors()
        for array, tensor in zip(inputs + outputs, tensors, strict=True):
            require(
                array.dtype == np.int8 and list(array.shape) == tensor.dims, "a buffer is int8, of its dims"
            )
            require(array.flags.c_contiguous and array.flags.writeable, "a buffer is contiguous and writable")
        self._job = inputs, outputs
        return 7, 0

    def wait(self, job):
        require(job == (7, 0), "the job is the one that was started")
        inputs, outputs = self._job
        for array, result in zip(reversed(outputs), self._graph().model.run(inputs[::-1]), strict=True):
            array[...] = result
        self._busy.release()
        return int(fails("execute"))
