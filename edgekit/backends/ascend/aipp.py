"""AIPP: the chip normalises uint8 BGR pixels itself, so the host copies a quarter of the bytes."""

from typing import Any

from edgekit.backends.half import HALF_MAX, SMALLEST_NORMAL_HALF


def obstacle(image: dict[str, Any]) -> str | None:
    """Why AIPP cannot do this pre-processing, if it cannot."""
    if (image["layout"], image["channels"], image["dtype"]) != ("nchw", 3, "float32"):
        return "the model's input is not three float32 planes"
    if not all(0 <= mean <= 255 for mean in image["mean"]):
        return "a mean lies outside 0 to 255"
    if not all(SMALLEST_NORMAL_HALF <= 1 / std <= HALF_MAX for std in image["std"]):
        return "1 / std is outside the range in which float16 keeps its precision"
    return None


def configuration(image: dict[str, Any]) -> str:
    """After any swap, AIPP computes (pixel - mean_chn - min_chn) * var_reci_chn. mean_chn must be whole."""
    settings = {
        "aipp_mode": "static",
        "related_input_rank": 0,
        "input_format": "RGB888_U8",  # three bytes a pixel, in the order in which they come
        "src_image_size_w": image["width"],
        "src_image_size_h": image["height"],
        "csc_switch": "false",
        "rbuv_swap_switch": "true" if image["color"] == "rgb" else "false",
    }
    for channel, (mean, std) in enumerate(zip(image["mean"], image["std"], strict=True)):
        settings[f"mean_chn_{channel}"] = 0
        settings[f"min_chn_{channel}"] = f"{mean:.6f}"
        settings[f"var_reci_chn_{channel}"] = f"{1 / std:.12f}"
    return "aipp_op {\n" + "".join(f"  {key}: {value}\n" for key, value in settings.items()) + "}\n"
