"""Runs one peer tool on one model, as its own documentation would have it.

    python -m benchmarks.peers TOOL MODEL.onnx IMAGES IMAGE.json OUTPUT.onnx [OPTION ...]

IMAGE.json is edgekit's pre-processing, so that every tool sees the same tensors at the same cost.
"""

import json
import sys
from pathlib import Path

from edgekit.runtime.images import find_files, read_image
from edgekit.runtime.preprocess import Preprocessor


def onnxruntime(model, feeds, output, method):
    from onnxruntime import quantization

    class Reader:
        def __init__(self):
            self.left = iter(feeds)

        def get_next(self):
            return next(self.left, None)

    quantization.quant_pre_process(model, output, skip_symbolic_shape=True)
    quantization.quantize_static(
        output,
        output,
        Reader(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=quantization.CalibrationMethod[method],
    )


def nncf(model, feeds, output):
    import nncf
    import onnx

    onnx.save(nncf.quantize(onnx.load(model), nncf.Dataset(list(feeds))), output)


def torch_pruning(name, feeds, output, fraction, scope):
    """Group L2 magnitude to a share of the multiply-adds, then BatchNorm's statistics estimated anew."""
    import copy

    import timm
    import torch
    import torch_pruning as pruning

    pictures = torch.cat([torch.from_numpy(*feed.values()) for feed in feeds])
    dense, example = timm.create_model(name, pretrained=True, exportable=True).eval(), pictures[:1]

    def pruned(ratio):
        model = copy.deepcopy(dense)
        pruning.pruner.BasePruner(
            model,
            example,
            pruning.importance.GroupMagnitudeImportance(p=2),
            global_pruning=scope == "global",
            pruning_ratio=ratio,
            ignored_layers=[model.get_classifier()],
        ).step()
        return model

    allowed = (1 - float(fraction)) * pruning.utils.count_ops_and_params(dense, example)[0]
    model = pruned(
        least_ratio(lambda ratio: pruning.utils.count_ops_and_params(pruned(ratio), example)[0] <= allowed)
    )
    with torch.no_grad():
        torch.optim.swa_utils.update_bn(pictures.split(32), model)
    torch.onnx.export(model.eval(), example, output, input_names=["image"], dynamo=False)


def onnxsim(model, feeds, output, fraction):
    """L2 magnitude to a share of the multiply-adds. It cuts inside the residual blocks only."""
    import onnx
    import onnxsim

    from benchmarks.common import macs

    dense, allowed = onnx.load(model), (1 - float(fraction)) * macs(model)

    def enough(sparsity):
        onnx.save(onnxsim.apply_structured_pruning(dense, sparsity=sparsity), output)
        return macs(output) <= allowed

    enough(least_ratio(enough))


def least_ratio(enough):
    """The tools take a share of the channels, not of the work."""
    low, high = 0.0, 0.7
    for _ in range(7):
        ratio = (low + high) / 2
        low, high = (low, ratio) if enough(ratio) else (ratio, high)
    return high


def main():
    tool, model, images, settings, output, *options = sys.argv[1:]
    image = json.loads(Path(settings).read_text())
    prepare = Preprocessor(image)
    feeds = (
        {image["input"]: prepare.tensor(prepare.fit(read_image(file))[0])}
        for file in find_files(Path(images))
    )
    {"ort": onnxruntime, "nncf": nncf, "torch-pruning": torch_pruning, "onnxsim": onnxsim}[tool](
        model, feeds, output, *options
    )


if __name__ == "__main__":
    main()
