"""The `[power]` table: which sensor a board has, and what its rails add up to."""

from typing import Literal

from edgekit.target.table import Table


class Power(Table):
    sensor: Literal["ina3221", "ina2xx", "dcmi", "rapl", "nvml"]
    covers: str  # what the total includes, shown beside every figure
    # Sets of rails that add up to the total; the first that the board has counts. Default: all rails.
    totals: list[list[str]] = []
    rails: dict[str, str] = {}  # ina2xx: the rail that each chip measures
    addresses: dict[str, str] = {}  # ina2xx without labels: the chip at each "switch channel-I2C address"
