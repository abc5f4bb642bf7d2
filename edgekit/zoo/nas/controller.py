"""What proposes candidates: an LSTM that learns by proximal policy optimisation, or plain chance."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

_HIDDEN = 64
_RATE = 0.01
_EPOCHS = 4  # passes over one round's candidates
_CLIP = 0.2
_ENTROPY = 0.1
_BASELINE_DECAY = 0.3  # for each round


class RandomSearch:
    """`sizes` has the number of choices at each decision. The same seed and rewards give the same rows."""

    def __init__(self, sizes: Sequence[int], seed: int) -> None:
        self.sizes, self.random = list(sizes), np.random.default_rng(seed)

    def propose(self, count: int) -> np.ndarray:
        """[count, decisions]"""
        return self.random.integers(self.sizes, size=(count, len(self.sizes)))

    def learn(self, choices: np.ndarray, rewards: np.ndarray) -> None:
        """Chance learns nothing."""


class Controller(RandomSearch):
    def __init__(self, sizes: Sequence[int], seed: int) -> None:
        super().__init__(sizes, seed)
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            self.policy = _Policy(sizes)
        self._optimiser = torch.optim.Adam(self.policy.parameters(), _RATE, fused=True)
        self._baseline: float | None = None

    @torch.no_grad()
    def propose(self, count: int) -> np.ndarray:
        choices, state = torch.zeros(count, len(self.sizes) + 1, dtype=torch.long), None
        for step in range(len(self.sizes)):
            odds, state = self.policy(choices[:, step : step + 1], step, state)
            noise = torch.from_numpy(self.random.gumbel(size=odds[:, 0].shape))
            choices[:, step + 1] = (odds[:, 0] + noise).argmax(dim=1)
        return choices[:, 1:].numpy()

    def learn(self, choices: np.ndarray, rewards: np.ndarray) -> None:
        """From the rows of the last `propose`."""
        advantages, taken = self._advantages(rewards)[:, None], torch.from_numpy(choices)
        before, old = nn.functional.pad(taken[:, :-1], (1, 0)), None
        for _ in range(_EPOCHS):
            odds, _ = self.policy(before)
            now = odds.gather(2, taken[..., None])[..., 0]
            old = now.detach() if old is None else old
            ratio = (now - old).exp()
            gain = torch.minimum(ratio * advantages, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantages)
            entropy = -(odds.exp() * odds).sum(dim=2)
            self._optimiser.zero_grad()
            torch.autograd.backward(-(gain + _ENTROPY * entropy).mean())
            self._optimiser.step()

    def _advantages(self, rewards: np.ndarray) -> Tensor:
        """Against a moving mean of the rewards, and on a scale that does not depend on theirs."""
        mean = float(rewards.mean())
        earlier = mean if self._baseline is None else self._baseline
        self._baseline = _BASELINE_DECAY * earlier + (1 - _BASELINE_DECAY) * mean
        above = rewards - self._baseline
        return torch.from_numpy(above / (np.sqrt(np.square(above).mean()) + 1e-9)).float()


class _Policy(nn.Module):
    """Every decision has its own embedding of the choice before it, and its own output layer."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        steps, most = len(sizes), max(sizes)
        self.embedding = nn.Parameter(torch.randn(steps, most, _HIDDEN) * 0.1)
        self.lstm = nn.LSTM(_HIDDEN, _HIDDEN, batch_first=True)
        # Zeros make the first round uniform.
        self.weight = nn.Parameter(torch.zeros(steps, _HIDDEN, most))
        self.bias = nn.Parameter(torch.zeros(steps, most))
        self.absent = torch.arange(most) >= torch.tensor(sizes)[:, None]

    def forward(
        self, before: Tensor, first: int = 0, state: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Log probabilities of [rows, decisions, choices] from the decision `first` on."""
        steps = torch.arange(first, first + before.shape[1])
        hidden, after = self.lstm(self.embedding[steps, before], state)
        logits = torch.einsum("rsh,shc->rsc", hidden, self.weight[steps]) + self.bias[steps]
        return logits.masked_fill(self.absent[steps], -1e4).log_softmax(dim=2), after


STRATEGIES = {"ppo": Controller, "random": RandomSearch}
