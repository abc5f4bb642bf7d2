"""What `zoo search --set` changes."""

from pydantic import Field, PositiveInt

from edgekit.zoo.fcos.options import Size, ViewOptions, Widths


class SearchOptions(ViewOptions):
    size: Size = 384
    steps: PositiveInt = 300  # of each candidate's training
    views: int = Field(default=1024, ge=8)  # to train on. A quarter as many more give the reward.
    pyramid_width: Widths = (64, 64)  # while the pyramid is searched
    head_width: Widths = (128, 128)  # while the head is
    round: int = Field(default=8, ge=2)  # candidates between two updates of the controller
    latency_size: Size = 512  # the input at which latency is estimated
    latency_weight: float = Field(default=0.05, ge=0)  # the loss that the plain decoder's latency is worth
