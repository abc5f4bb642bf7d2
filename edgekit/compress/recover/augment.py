"""Making many training pictures of few. No label needs to follow, since the teacher sees the same picture."""

import torch
from torch import Tensor
from torch.nn import functional

_LONGEST_SHIFT = 1 / 16  # of a side, for a picture that is otherwise left as it is


def augment(pictures: Tensor, random: torch.Generator, share: float) -> Tensor:
    """[n, channels, height, width], mirrored and shifted. A `share` is zoomed, relit and pasted into, too."""
    count, channels, height, width = pictures.shape

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return (low + (high - low) * torch.rand(count, *shape, generator=random)).to(pictures.device)

    varied, sides = uniform(0, 1, 1) < share, pictures.new_tensor([width, height])
    zoom = torch.where(varied, uniform(0.5, 1.15, 1) * uniform(0.85, 1.15, 2), 1)
    placement = torch.diag_embed(zoom * torch.cat([uniform(-1, 1, 1).sign(), uniform(1, 1, 1)], dim=1))
    whole_pixels = (uniform(-_LONGEST_SHIFT, _LONGEST_SHIFT, 2) * sides).round()  # which blur nothing
    shift = torch.where(varied, uniform(-1, 1, 2) * (1 - zoom).abs(), 2 * whole_pixels / sides)
    grid = functional.affine_grid(
        torch.cat([placement, shift[..., None]], dim=2), list(pictures.shape), align_corners=False
    )
    pictures = functional.grid_sample(pictures, grid, padding_mode="reflection", align_corners=False)

    spread, level = torch.std_mean(pictures[..., ::4, ::4], dim=(1, 2, 3), keepdim=True)
    tint = uniform(-0.25, 0.25, 1, 1, 1) + uniform(-0.1, 0.1, channels, 1, 1)
    relit = (pictures - level) * uniform(0.75, 1.25, 1, 1, 1) + level + spread * tint

    rows, columns = (
        (torch.linspace(0, 1, size, device=pictures.device) - uniform(0, 1, 1)).abs() < uniform(0.15, 0.45, 1)
        for size in (height, width)
    )
    pasted = rows[:, None, :, None] & columns[:, None, None, :] & (uniform(0, 1, 1, 1, 1) < 0.5)
    return torch.where(varied[..., None, None], torch.where(pasted, relit.roll(1, 0), relit), pictures)
