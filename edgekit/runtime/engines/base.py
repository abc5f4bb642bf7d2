"""What the four engines share."""

import contextlib
import importlib
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple, TypeVar

import numpy as np

from edgekit.runtime.bundle import Bundle, Tensors
from edgekit.runtime.errors import InputError

E = TypeVar("E", bound="Engine")


class Port(NamedTuple):
    """An input or output as the engine holds it."""

    name: str
    shape: Tuple[int, ...]
    dtype: Any


def bytes_of(port: Port) -> int:
    return int(np.prod(port.shape)) * int(np.dtype(port.dtype).itemsize)


class Quantized(Dict[str, np.ndarray]):
    """Feeds that have been through the engine's `quantize`, and have their channels last."""


class MissingModule(InputError):
    """This machine lacks the vendor's module, so it is not the bundle's board."""


class Engine:
    """A loaded model on one device, for one thread at a time.

    A subclass allocates everything in `_open` and registers each release with `_cleanup` as it goes,
    so a failure halfway leaves nothing behind.
    """

    details: Dict[str, str]  # versions and the device's name, for the record of a measurement
    # If the device reads integers: the elementwise step from its first input to those.
    quantize: Optional[Callable[[np.ndarray], np.ndarray]] = None

    def __init__(self, bundle: Bundle) -> None:
        self._cleanup = contextlib.ExitStack()
        self._closed = False
        try:
            self._open(bundle)
        except BaseException:
            self.close()
            raise

    def run(self, feeds: Tensors) -> Tensors:
        """Return once the device has finished. The arrays are the caller's to keep."""
        if self._closed:
            raise InputError("The model has been closed. Load it again.")
        return self._run(feeds)

    def close(self) -> None:
        self._closed = True
        self._cleanup.close()

    def __enter__(self: E) -> E:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, bundle: Bundle) -> None:
        raise NotImplementedError

    def _run(self, feeds: Tensors) -> Tensors:
        raise NotImplementedError


def vendor_module(name: str, remedy: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise MissingModule(f"Python cannot import `{name}` here ({error}). {remedy}") from None


def checked(feeds: Tensors, port: Port) -> np.ndarray:
    """The feed for `port`. A device reads raw bytes, so another shape or type would be misread silently."""
    if port.name not in feeds:
        raise InputError(f"The model needs the input {port.name!r}; it was given {sorted(feeds)}.")
    array = feeds[port.name]
    wanted = np.dtype(port.dtype)
    converts = array.dtype.kind == wanted.kind != "u"
    if array.shape != port.shape or not (array.dtype == wanted or converts):
        raise InputError(
            f"The input {port.name!r} must be {wanted} {list(port.shape)}, "
            f"not {array.dtype} {list(array.shape)}."
        )
    return array


def declared_outputs(bundle: Bundle) -> List[Port]:
    return [
        Port(out["name"], tuple(out["shape"]), np.dtype(out["dtype"])) for out in bundle.deploy["outputs"]
    ]


def input_names(bundle: Bundle) -> Dict[str, str]:
    """Each input's name in the engine, mapped to its name in the source model."""
    return {entry.get("tensor", entry["name"]): entry["name"] for entry in bundle.deploy["inputs"]}


def compiled_binary(bundle: Bundle) -> str:
    if bundle.manifest["status"] != "compiled":
        raise InputError(
            f"{bundle.folder} is prepared but not compiled. Run `edgekit compile {bundle.argument}` where "
            "the vendor's compiler is, or add `--device ssh://BOARD` to it."
        )
    return str(bundle.file(bundle.deploy["binary"]))


def as_declared(array: np.ndarray, port: Port) -> np.ndarray:
    """A copy in the manifest's form: TensorRT narrows int64, and ATC may pad a shape with ones."""
    return array.astype(port.dtype).reshape(port.shape)
