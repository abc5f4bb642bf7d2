"""ONNX Runtime on the CPU, in a default session."""

from edgekit.runtime.bundle import Bundle, Tensors
from edgekit.runtime.engines.base import Engine, vendor_module
from edgekit.runtime.errors import InputError, ToolError

_ERRORS_ONLY = 3


class OnnxEngine(Engine):
    """Runs the bundle's file `name`: the deployed model, or the simulation."""

    def __init__(self, bundle: Bundle, name: str, threads: int = 0) -> None:
        self._name, self._threads = name, threads
        super().__init__(bundle)

    def _open(self, bundle: Bundle) -> None:
        ort = vendor_module("onnxruntime", "Install it with `pip install onnxruntime`.")
        options = ort.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = _ERRORS_ONLY
        path = str(bundle.file(self._name))
        try:
            self._session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise ToolError(f"ONNX Runtime {ort.__version__} cannot load {path}: {error}") from None
        self._cleanup.callback(delattr, self, "_session")
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._bad_feed = (ValueError, ort.capi.onnxruntime_pybind11_state.InvalidArgument)
        self.details = {"onnxruntime": ort.__version__, "threads": str(self._threads or "default")}

    def _run(self, feeds: Tensors) -> Tensors:
        try:
            return dict(zip(self._outputs, self._session.run(self._outputs, feeds)))
        except self._bad_feed as error:
            raise InputError(f"The model does not take this input: {error}") from None
