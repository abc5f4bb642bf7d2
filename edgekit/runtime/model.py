"""A bundle, loaded and ready for frames."""

import logging
from typing import Any, Dict, List, Optional, Tuple, Union

import numpy as np

from edgekit.runtime import tail
from edgekit.runtime.bundle import Bundle, Tensors
from edgekit.runtime.decode import Decoder, Prediction, split_batch
from edgekit.runtime.engines import open_engine
from edgekit.runtime.engines.base import MissingModule, Quantized
from edgekit.runtime.engines.onnx import OnnxEngine
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import PathLike
from edgekit.runtime.preprocess import Placement, Preprocessor

SIMULATED = "simulated.onnx"


class Model:
    """Runs a bundle on its target.

        with Model("build/model-cpu") as model:
            mask = model.predict(cv2.imread("street.jpg")).mask

    A model serves one thread at a time. `simulate` runs the target's arithmetic on the CPU in its place.
    """

    def __init__(self, bundle: Union[Bundle, PathLike], threads: int = 0, simulate: bool = False) -> None:
        self.bundle = bundle = bundle if isinstance(bundle, Bundle) else Bundle(bundle)
        self.simulated = simulate
        processing, signature = bundle.manifest["processing"], bundle.manifest["signature"]
        deploy = {"inputs": signature["inputs"]} if simulate else bundle.deploy
        self._inputs = deploy["inputs"]
        self._preprocessor = Preprocessor(processing["image"]) if processing["image"] else None
        self.batch = (signature["inputs"][0]["shape"][0] or 1) if self._preprocessor else 1
        self._decoders: Dict[bool, Decoder] = {}
        names = [out["name"] for out in signature["outputs"]]
        constants = bundle.arrays(tail.CONSTANTS) if tail.CONSTANTS in bundle.files else {}
        self.tail = tail.Tail(deploy.get("tail", []), constants, names)
        self.engine = OnnxEngine(bundle, SIMULATED, threads) if simulate else open_engine(bundle, threads)
        # A board's CPU is slow, so where pixels end as integers, one look-up replaces the steps in float.
        quantize, preprocessor = self.engine.quantize, self._preprocessor
        self._to_integers = preprocessor.followed_by(quantize) if quantize and preprocessor else None

    def predict(self, frame: np.ndarray, scoring: bool = False) -> Prediction:
        """The prediction for a BGR uint8 frame of any size, as OpenCV reads it, in that frame's pixels."""
        feeds, placement = self.preprocess(frame)
        return self.postprocess(self.tail(self.engine.run(feeds)), placement, scoring)

    def infer(self, tensors: Tensors) -> Tensors:
        """Outputs by name, for inputs by name. An input whose "feed" is "pixels" takes uint8 NHWC."""
        return self.tail(self.engine.run(self.laid_out(tensors)))

    def preprocess(self, frame: np.ndarray) -> Tuple[Tensors, Placement]:
        """What the engine is fed for this frame, and where the frame lies in it."""
        if self._preprocessor is None or len(self._inputs) != 1:
            raise InputError(
                f"{self.bundle.folder} takes ready tensors, not frames: pass them to `Model.infer`, "
                "or set [input] in edgekit.toml and compile again."
            )
        pixels, placement = self._preprocessor.fit(_as_bgr(frame))
        entry = self._inputs[0]
        if self._to_integers:
            return Quantized({entry["name"]: self._batched(self._to_integers(pixels))}), placement
        array = pixels[None] if entry.get("feed") == "pixels" else self._preprocessor.tensor(pixels)
        return self.laid_out({entry["name"]: self._batched(array)}), placement

    def postprocess(
        self, outputs: Tensors, placement: Optional[Placement] = None, scoring: bool = False
    ) -> Prediction:
        """With `scoring`, a detector keeps the faint boxes that average precision needs."""
        if scoring not in self._decoders:
            self._decoders[scoring] = _decoder(self.bundle, scoring)
        return self._decoders[scoring](split_batch(list(outputs.values()), self.batch)[0], placement)

    def laid_out(self, tensors: Tensors) -> Tensors:
        """The tensors with their channels last, where the engine wants them so."""
        feeds = dict(tensors)
        for entry in self._inputs:
            if entry.get("layout") == "nhwc" and entry["feed"] == "tensor" and entry["name"] in feeds:
                feeds[entry["name"]] = np.moveaxis(feeds[entry["name"]], 1, -1)
        return feeds

    @property
    def classes(self) -> List[str]:
        """The names of the classes, if the bundle knows them."""
        names = self.bundle.manifest["processing"]["output"].get("classes")
        return names if isinstance(names, list) else []

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _batched(self, array: np.ndarray) -> np.ndarray:
        return array if self.batch == 1 else array.repeat(self.batch, axis=0)


def open_model(bundle: Bundle, simulate: bool = False) -> Model:
    """Away from its board, a board's bundle runs as its simulation."""
    try:
        return Model(bundle, simulate=simulate)
    except MissingModule:
        if simulate or not bundle.path(SIMULATED).exists():  # boards are not sent the simulation
            raise
    name = bundle.target["name"]
    logging.getLogger(__name__).info("This machine is no %s, so its arithmetic is simulated.", name)
    return Model(bundle, simulate=True)


def _decoder(bundle: Bundle, scoring: bool) -> Decoder:
    processing = bundle.manifest["processing"]
    if not processing["task"]:
        raise InputError(
            f"{bundle.folder} has no task, so its outputs cannot be decoded: read them with `Model.infer`, "
            "or set `task` in edgekit.toml and compile again."
        )
    file, colon, _ = (processing["output"]["decoder"] or "").rpartition(":")
    if colon:
        bundle.file(file)  # the user's code runs only if it is what was compiled
    return Decoder(processing, bundle.folder, scoring)


def _as_bgr(frame: Any) -> np.ndarray:
    if isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.size:
        if frame.ndim == 3 and frame.shape[2] == 3:
            return frame
        if frame.ndim == 2:
            return np.dstack([frame] * 3)
    found = f"{frame.dtype} {list(frame.shape)}" if isinstance(frame, np.ndarray) else type(frame).__name__
    raise InputError(f"A frame is a uint8 array [height, width, 3] in BGR order, not {found}.")
