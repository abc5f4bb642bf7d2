"""Train the packaged example's segmenter on rendered scenes. Needs the `torch` extra.

python examples/pavement/train.py edgekit/example/pavement.onnx
"""

import argparse
import time
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from edgekit.data.scenes import CLASSES, render_seed

# The example's calibration and validation images, and the scores in its model card, use lower seeds.
TRAINING_SEEDS = range(1_000_000, 1_003_000)
MEAN, STD = 127.5, 64.0
BATCH = 12
STRIDE = 4


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def double(x: Tensor, mode: str = "nearest") -> Tensor:
    return functional.interpolate(x, scale_factor=2.0, mode=mode)


class Segmenter(nn.Module):
    """An encoder and decoder made only of operators that every supported board runs."""

    def __init__(self) -> None:
        super().__init__()
        self.down4 = nn.Sequential(conv(3, 16, stride=2), conv(16, 32, stride=2))
        self.down8 = conv(32, 32, stride=2)
        self.down16 = conv(32, 64, stride=2)
        self.context = nn.Sequential(conv(64, 64, stride=2), conv(64, 64))
        self.up16 = conv(64, 32)
        self.up8 = conv(32, 32)
        self.up4 = conv(64, 32, kernel=1)
        self.classify = nn.Conv2d(32, len(CLASSES), 1)

    def coarse(self, image: Tensor) -> Tensor:
        """Class scores at a quarter of the image's size."""
        at4 = self.down4(image)
        at8 = self.down8(at4)
        at16 = self.down16(at8)
        x = self.up16(at16 + double(self.context(at16)))
        x = self.up8(at8 + double(x))
        return self.classify(self.up4(torch.cat([at4, double(x)], 1)))

    def forward(self, image: Tensor) -> Tensor:
        return double(double(self.coarse(image), "bilinear"), "bilinear")


def render_training_set() -> tuple[Tensor, Tensor]:
    """Images, and each class's share of every 4x4 cell: a full-size loss would cost more than the net."""
    images, shares = [], []
    for seed in TRAINING_SEEDS:
        frame = render_seed(seed)
        images.append(frame.image)
        one_hot = torch.from_numpy(frame.mask == np.arange(len(CLASSES))[:, None, None])
        shares.append(functional.avg_pool2d(one_hot.float(), STRIDE).half())
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2), torch.stack(shares)


def train(images: Tensor, shares: Tensor, steps: int) -> Segmenter:
    model = Segmenter().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        picks = torch.randint(len(images), (BATCH,))
        batch, target = images[picks], shares[picks].float()
        if step % 2:
            batch, target = batch.flip(3), target.flip(3)
        gain = (1 + 0.05 * torch.randn(BATCH, 3, 1, 1)) / STD
        batch = batch.float().mul_(gain).sub_(MEAN / STD).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16):
            scores = model.coarse(batch)
        loss = functional.cross_entropy(scores.float(), target)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}, {time.process_time():.0f} s of CPU", flush=True)
    return model.eval()


def export(model: Segmenter, sample: Tensor, path: Path) -> None:
    # Only the TorchScript exporter writes opset 13, which the oldest vendor parsers need.
    names = {"input_names": ["image"], "output_names": ["scores"]}
    torch.onnx.export(model, (sample,), path, opset_version=13, dynamo=False, **names)
    proto = onnx.load(path)
    proto.ir_version = 7
    onnx.save(proto, path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the example's pavement segmenter.")
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=6000)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    images, shares = render_training_set()
    export(train(images, shares, arguments.steps), images[:1].float(), arguments.output)


if __name__ == "__main__":
    main()
