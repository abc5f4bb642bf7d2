"""What the student is trained to match, and how a miss is counted."""

from collections.abc import Sequence

import onnx_ir as ir
import torch
from torch import Tensor

from edgekit.compress.calibrate import channels_of
from edgekit.graph.layers import as_layer
from edgekit.graph.nodes import input_of, is_float, is_op, name_of, shape_of, size_of
from edgekit.metrics.fidelity import Outputs, relative_noise

_HINTS = 4
_TEMPERATURE = 1.5
_MOST_POSITIONS = 2**16  # of a map that is compared; a larger one is thinned
_RAREST = 0.002  # a class with a smaller share of the pixels counts for no more
_SHARES = {"outputs": 0.3, "choices": 1.0, "hints": 0.3}


class Objective:
    """Up to three terms: the outputs, the choices among class scores, and hints, which are inner maps."""

    def __init__(self, student: ir.Model, teacher: ir.Model, *, hinted: bool) -> None:
        outputs = [value for value in student.graph.outputs if is_float(value)]
        self._count, self._chooses = (
            len(outputs),
            len(student.graph.outputs) == len(outputs) == 1 and _holds_class_scores(outputs[0]),
        )
        self.names = [*map(name_of, outputs), *(_hints(student, teacher) if hinted else [])]
        self._levels: dict[str, Tensor] = {}
        self._calls = 0
        self._pixels: Tensor | float = 0.0  # of each class so far, by the teacher

    def __call__(self, got: Sequence[Tensor], aims: Sequence[Tensor]) -> Tensor:
        """Each term counts against its own recent level, so that its share holds whatever its unit."""
        self._calls += 1
        got, aims = ([_thinned(tensor, self._calls) for tensor in each] for each in (got, aims))
        errors = list(map(_relative_error, got, aims, strict=True))
        terms = {"outputs": torch.stack(errors[: self._count]).mean()}
        if self._chooses:
            terms["choices"] = self._divergence(got[0], aims[0])
        if hints := errors[self._count :]:
            terms["hints"] = torch.stack(hints).mean()
        for name, term in terms.items():
            if term.isfinite():
                level = self._levels.get(name, term.detach())
                self._levels[name] = level.lerp(term.detach(), max(0.05, 1 / self._calls))
        return torch.stack(
            [_SHARES[name] * term / (self._levels.get(name, 1) + 1e-8) for name, term in terms.items()]
        ).sum()

    def miss(self, exact: Sequence[Outputs], got: Sequence[Outputs]) -> float:
        """How far a finished model's outputs are from the float ones, over several feeds."""
        if not self._chooses:
            return sum(relative_noise(exact, got))
        pairs = zip(got, exact, strict=True)
        return sum(
            float(_divergences(*(torch.from_numpy(each[0]) for each in pair))[0].mean()) for pair in pairs
        )

    def _divergence(self, got: Tensor, aim: Tensor) -> Tensor:
        """In a map every class counts alike, as it does in mIoU. Otherwise the rare ones are given up."""
        divergences, chances = _divergences(got, aim)
        if aim.ndim == 2:
            return divergences.mean()
        self._pixels = pixels = self._pixels + chances.nan_to_num().sum((0, 2, 3))
        weights = torch.einsum("nchw,c->nhw", chances, 1 / (pixels / pixels.sum() + _RAREST))
        return (divergences * weights).sum() / weights.sum()


def _thinned(tensor: Tensor, call: int) -> Tensor:
    """Of a large map every few rows, and other ones at each call."""
    step = -(-tensor[0, 0].numel() // _MOST_POSITIONS) if tensor.ndim == 4 else 1
    step += step > 1 and step % 2 == 0  # an odd step meets every phase of an upsampling layer
    return tensor[:, :, call % step :: step] if 1 < step <= tensor.shape[2] else tensor


def _relative_error(got: Tensor, aim: Tensor) -> Tensor:
    spread = aim[..., :: max(1, aim.shape[-1] // 8)].float().var(correction=0)
    return (got - aim).square().mean().float() / (spread + 1e-12)


def _divergences(got: Tensor, aim: Tensor) -> tuple[Tensor, Tensor]:
    """At each position, with the teacher's chances there.

    Squared error spends a small model on classes that are far behind. This minds those that compete.
    """
    ours, theirs = ((each.contiguous().float() / _TEMPERATURE).log_softmax(1) for each in (got, aim))
    chances = theirs.exp()
    return (chances * (theirs - ours)).sum(1), chances


def _holds_class_scores(value: ir.Value) -> bool:
    """Whether it is shaped and made like a classifier's or segmenter's logits.

    A wrong yes does little harm: the divergence too is least where the student equals the teacher.
    """
    node = value.producer()
    while is_op(node, "Resize", "Reshape", "Flatten", "GlobalAveragePool", "Identity"):
        node = input_of(node).producer()
    return len(shape_of(value)) in (2, 4) and channels_of(value) > 1 and as_layer(node) is not None


def _hints(student: ir.Model, teacher: ir.Model) -> list[str]:
    """A few maps that layers or pools read, spread over the depth up to the last."""
    known = ir.convenience.create_value_mapping(teacher.graph)
    maps = [
        name_of(value)
        for node in student.graph
        if (as_layer(node) or is_op(node, "GlobalAveragePool"))
        and (value := input_of(node)).producer() is not None
        and size_of(value) > channels_of(value)
        and value.name in known
        and known[name_of(value)].shape == value.shape
    ]
    maps = list(dict.fromkeys(maps))
    return maps[:: -max(1, len(maps) // (_HINTS + 1))][:_HINTS]
