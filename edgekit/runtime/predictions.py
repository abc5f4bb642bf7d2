"""Running a model over a source, and saving what it finds."""

import collections
import contextlib
import itertools
import json
import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Dict, Generator, Optional

import cv2
import numpy as np

from edgekit.runtime import overlay
from edgekit.runtime.decode import Depth, Prediction, Segmentation
from edgekit.runtime.model import Model
from edgekit.runtime.sources import Frame, Source

RECORDS = "predictions.jsonl"

_PICTURES = (".overlay.jpg", ".mask.png")
_FRAMES_WAITING = 4

Record = Dict[str, Any]


def predict_all(
    model: Model, source: Source, folder: Path, limit: Optional[int] = None
) -> Generator[Record, None, None]:
    """Yield one record a frame. Drawing and saving run in a thread, beside the next frame's inference."""
    source.files = [path for path in source.files if not _is_own_output(path, folder)]
    with contextlib.ExitStack() as cleanup, ThreadPoolExecutor(1) as thread:
        writer = _Writer(model, source, folder, cleanup)
        waiting: collections.deque[Future[Record]] = collections.deque()
        try:
            for frame in itertools.islice(source, limit):
                waiting.append(thread.submit(writer.save, frame, model.predict(frame.pixels)))
                while waiting and (waiting[0].done() or len(waiting) > _FRAMES_WAITING):
                    yield waiting.popleft().result()
        except KeyboardInterrupt:
            if not source.live:  # it is how a camera is meant to be stopped
                raise
        while waiting:
            yield waiting.popleft().result()


def _is_own_output(path: Path, folder: Path) -> bool:
    return path.name.endswith(_PICTURES) and Path(os.path.realpath(str(folder))) in path.resolve().parents


class _Writer:
    """Opens its files with the first frame, so that bad input leaves nothing behind."""

    def __init__(self, model: Model, source: Source, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self._classes, self._source, self._folder, self._cleanup = model.classes, source, folder, cleanup
        self._stems = collections.Counter(source.name_of(path.with_suffix("")) for path in source.files)
        self._records: Any = None
        self._video: Any = None

    def save(self, frame: Frame, prediction: Prediction) -> Record:
        if self._records is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._records = self._cleanup.enter_context((self._folder / RECORDS).open("w", buffering=1))
        picture = overlay.draw(frame.pixels, prediction, self._classes)
        if self._source.rate is None:
            record = {"image": frame.name, **self._save_still(frame.name, picture, prediction)}
        else:
            record = {"frame": int(frame.name)}
            self._add_to_video(picture)
        record.update(overlay.summary(prediction, self._classes))
        self._records.write(json.dumps(record) + "\n")
        return record

    def _save_still(self, name: str, picture: np.ndarray, prediction: Prediction) -> Record:
        stem = Path(name).with_suffix("").as_posix()
        base = stem if self._stems[stem] == 1 else name  # a.jpg may lie beside a.png
        (self._folder / base).parent.mkdir(parents=True, exist_ok=True)
        files = {"overlay": self._save_picture(base + _PICTURES[0], picture)}
        if isinstance(prediction, Segmentation):
            files["mask"] = self._save_picture(base + _PICTURES[1], prediction.mask)
        if isinstance(prediction, Depth):
            files["depth_map"] = base + ".depth.npy"
            np.save(str(self._folder / files["depth_map"]), prediction.depth)
        return files

    def _save_picture(self, name: str, picture: np.ndarray) -> str:
        (self._folder / name).write_bytes(cv2.imencode(name[-4:], picture)[1].tobytes())
        return name

    def _add_to_video(self, picture: np.ndarray) -> None:
        if self._video is None:
            stem = "camera" if self._source.live else Path(self._source.where).stem
            path = self._folder / f"{stem}.overlay.mp4"
            self._video = overlay.open_video(path, self._source.rate or 0, picture)
            self._cleanup.callback(self._video.release)
        self._video.write(picture)
