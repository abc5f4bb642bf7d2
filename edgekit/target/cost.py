"""The `[cost]` table: what the latency estimate knows about a target."""

from edgekit.target.table import Table


class Cost(Table):
    pass
