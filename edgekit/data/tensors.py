"""Ready input tensors, matched to a model's inputs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from edgekit.data.arrays import ARRAY_SUFFIXES, StoredArray, open_arrays
from edgekit.data.samples import Feed, Item, Samples, require_sample_count
from edgekit.graph.signature import TensorSpec
from edgekit.runtime.errors import InputError


def holds_tensors(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in ARRAY_SUFFIXES


def arrays_for(path: Path, inputs: Sequence[TensorSpec]) -> dict[str, StoredArray]:
    """The file's array for each input. One input and one array need not agree on a name."""
    arrays = open_arrays(path)
    if len(arrays) == len(inputs) == 1:
        return {inputs[0].name: next(iter(arrays.values()))}
    names = [spec.name for spec in inputs]
    if not arrays.keys() >= set(names):
        held = "one unnamed array" if "" in arrays else str(list(arrays))
        raise InputError(
            f"{path} holds {held}, but the model's inputs are {names}. Save a .npz with those keys."
        )
    return {name: arrays[name] for name in names}


class TensorSamples(Samples):
    """Each row of the file is one sample, with or without the input's batch axis."""

    def __init__(self, path: Path, inputs: Sequence[TensorSpec]) -> None:
        self._arrays, self._inputs = arrays_for(path, inputs), inputs
        counts = {array.shape[0] for array in self._arrays.values()}
        if len(counts) > 1:
            held = ", ".join(f"{array.shape[0]} of {name!r}" for name, array in self._arrays.items())
            raise InputError(f"{path} holds {held}. Save the same number of samples for every input.")
        require_sample_count(max(counts), path)
        batches = {self._batch_of(spec) for spec in inputs}
        if len(batches) > 1:
            raise InputError(
                f"{path}: the inputs differ in batch size. Save each as [samples, *its whole shape]."
            )
        super().__init__([f"{path}[{index}]" for index in range(counts.pop())], batches.pop(), [path], None)
        for _ in self.read():  # a bad value is refused now, whichever samples are used later
            pass

    def _batch_of(self, spec: TensorSpec) -> int:
        """How many of the file's rows make one value of the input."""
        array = self._arrays[spec.name]
        if array.dtype.kind == "f" and np.dtype(spec.dtype).kind != "f":
            raise InputError(
                f"{array.title} holds {array.dtype}, but {spec.name!r} is {spec.dtype}. Save it as that."
            )
        if array.shape[1:] == spec.shape:
            return 1
        if spec.shape and array.shape[1:] == spec.shape[1:]:
            return spec.shape[0] or 1
        wanted = ", ".join(["samples", *map(str, spec.shape[1:] or spec.shape)])
        raise InputError(
            f"{array.title} has shape {list(array.shape)}, but the input {spec.name!r} is "
            f"{list(spec.shape)}. Save it as [{wanted}]."
        )

    def _jobs(self, indices: Sequence[int]) -> Iterator[Callable[[], Item]]:
        streams = [array.rows(indices) for array in self._arrays.values()]
        for index, *rows in zip(indices, *streams, strict=True):
            yield partial(self._item, index, rows)

    def _item(self, index: int, rows: Sequence[np.ndarray]) -> Item:
        feed: Feed = {}
        for spec, row in zip(self._inputs, rows, strict=True):
            with np.errstate(over="ignore"):
                value = row.astype(spec.dtype)
            if not (np.isfinite(value).all() if value.dtype.kind == "f" else np.array_equal(value, row)):
                raise InputError(
                    f"{self._arrays[spec.name].title}: sample {index} holds NaN, infinity or a value too "
                    f"large for {spec.dtype}. Correct or remove it."
                )
            feed[spec.name] = value if value.shape == spec.shape else value[None]
        return feed, None
