"""The few CUDA calls that TensorRT needs: through PyCUDA, or through libcudart where PyCUDA is not built."""

import atexit
import contextlib
import ctypes
import functools
from typing import Any, ContextManager, Iterator, Tuple, Union

import numpy as np

from edgekit.runtime.engines.base import MissingModule, Port, bytes_of
from edgekit.runtime.errors import ToolError

_LIBRARIES = (
    "libcudart.so",
    "/usr/local/cuda/lib64/libcudart.so",
    "libcudart.so.12",
    "libcudart.so.11.0",
    "libcudart.so.10.2",
)
_HOST_TO_DEVICE, _DEVICE_TO_HOST = 1, 2


@functools.lru_cache(maxsize=None)
def _shared_context(driver: Any) -> Any:
    """One context for all engines: on a Jetson each context takes hundreds of megabytes."""
    driver.init()
    context = driver.Device(0).make_context()
    context.pop()
    atexit.register(context.detach)
    return context


class PyCudaStream:
    name = "pycuda"

    def __init__(self, driver: Any, cleanup: contextlib.ExitStack) -> None:
        self._driver, self._cleanup = driver, cleanup
        with self._failures():
            self._context = _shared_context(driver)
        with self.current():
            self._stream = driver.Stream()
        cleanup.callback(delattr, self, "_stream")
        self.handle = self._stream.handle

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Every CUDA and TensorRT call needs the context on the calling thread."""
        with self._failures():
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()

    def allocate(self, port: Port) -> Tuple[np.ndarray, int]:
        host = self._driver.pagelocked_empty(port.shape, port.dtype)
        device = self._driver.mem_alloc(host.nbytes)
        self._cleanup.callback(device.free)
        return host, int(device)

    def upload(self, device: int, host: np.ndarray) -> None:
        self._driver.memcpy_htod_async(device, host, self._stream)

    def download(self, host: np.ndarray, device: int) -> None:
        self._driver.memcpy_dtoh_async(host, device, self._stream)

    def synchronize(self) -> None:
        self._stream.synchronize()

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except self._driver.Error as error:
            raise ToolError(f"CUDA failed: {error}") from None


class CudartStream:
    name = "libcudart"

    def __init__(self, library: ctypes.CDLL, cleanup: contextlib.ExitStack) -> None:
        self._library, self._cleanup = library, cleanup
        library.cudaGetErrorString.restype = ctypes.c_char_p
        self._stream = self._create("cudaStreamCreate", "cudaStreamDestroy")
        self.handle = self._stream.value

    def current(self) -> ContextManager[Any]:
        """The runtime library keeps its own context."""
        return contextlib.ExitStack()

    def allocate(self, port: Port) -> Tuple[np.ndarray, int]:
        size = bytes_of(port)
        host: Any = self._create("cudaMallocHost", "cudaFreeHost", ctypes.c_size_t(size)).value
        device: Any = self._create("cudaMalloc", "cudaFree", ctypes.c_size_t(size)).value
        memory: Any = (ctypes.c_uint8 * size).from_address(host)
        return np.frombuffer(memory, port.dtype).reshape(port.shape), device

    def upload(self, device: int, host: np.ndarray) -> None:
        self._copy(device, host.ctypes.data, host.nbytes, _HOST_TO_DEVICE)

    def download(self, host: np.ndarray, device: int) -> None:
        self._copy(host.ctypes.data, device, host.nbytes, _DEVICE_TO_HOST)

    def synchronize(self) -> None:
        self._call("cudaStreamSynchronize", self._stream)

    def _create(self, create: str, destroy: str, *arguments: Any) -> ctypes.c_void_p:
        pointer = ctypes.c_void_p()
        self._call(create, ctypes.byref(pointer), *arguments)
        self._cleanup.callback(getattr(self._library, destroy), pointer)
        return pointer

    def _copy(self, target: int, source: int, size: int, kind: int) -> None:
        pointers = ctypes.c_void_p(target), ctypes.c_void_p(source)
        self._call("cudaMemcpyAsync", *pointers, ctypes.c_size_t(size), kind, self._stream)

    def _call(self, function: str, *arguments: Any) -> None:
        code = getattr(self._library, function)(*arguments)
        if code:
            cause = self._library.cudaGetErrorString(code).decode()
            raise ToolError(f"{function} failed with error {code}: {cause}.")


def open_stream(cleanup: contextlib.ExitStack) -> Union[PyCudaStream, CudartStream]:
    """A stream whose memory, and itself, are released with `cleanup`."""
    try:
        import pycuda.driver
    except ImportError:
        return CudartStream(load_cudart(), cleanup)
    return PyCudaStream(pycuda.driver, cleanup)


def load_cudart() -> ctypes.CDLL:
    for name in _LIBRARIES:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    raise MissingModule("Neither PyCUDA nor libcudart is here. Both come with JetPack's CUDA toolkit.")
