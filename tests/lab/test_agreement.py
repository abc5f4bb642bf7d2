import numpy as np
import pytest

from edgekit.lab.agreement import compare
from edgekit.runtime.bundle import Bundle
from tests.runtime.bundles import seal

random = np.random.default_rng(0)
LOGITS = random.normal(-9, 2, (1, 1000)).astype(np.float32)
BOXES = np.concatenate([random.uniform(0, 640, (1, 4, 900)), random.random((1, 80, 900)) ** 30], axis=1)
IDS = (random.random((1, 40, 40)) < 0.05).astype(np.int64)


def noisy(array):
    return array * random.normal(1, 0.02, array.shape)


@pytest.mark.parametrize(
    ("simulated", "board", "fault"),
    [
        (LOGITS, noisy(LOGITS), None),
        (LOGITS, np.zeros_like(LOGITS), "differs by"),
        (LOGITS, np.full_like(LOGITS, -9), "differs by"),
        (LOGITS, LOGITS[:, ::-1], "differs by"),
        (LOGITS, LOGITS + np.float32([np.inf, *[0] * 999]), "NaN or infinity"),
        (LOGITS, LOGITS[:, :10], "has the shape"),
        (BOXES, noisy(BOXES), None),
        (BOXES, BOXES * (np.arange(84) < 4)[:, None], "differs by"),
        (IDS, IDS ^ (random.random(IDS.shape) < 0.01), None),
        (IDS, np.zeros_like(IDS), "one value only"),
        (IDS, 1 - IDS, "100% of its ids"),
    ],
)
def test_rounding_passes_and_nonsense_fails(bundle, simulated, board, fault):
    np.savez(bundle / "probe.npz", **{"output/scores": simulated})
    verdict = compare(Bundle(seal(bundle)), {"scores": board})
    assert verdict["passed"] == (fault is None)
    assert (fault or "") in verdict["detail"]
