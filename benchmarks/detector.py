"""The obstacle detector and its search."""

import numpy as np

from edgekit.zoo.nas.spaces import PyramidSpace

SEEDS, SAMPLES, ROUND, NOISE = range(5), 320, 8, 0.02


def hidden_best(seed):
    """A reward whose best, 1, is one hidden pyramid. An operation counts only on the right input."""
    sizes = PyramidSpace().sizes
    best = np.random.default_rng([seed, 1]).integers(sizes)

    def reward(choices):
        right = (choices == best).reshape(len(choices), -1, 5)
        right[..., 2:4] &= right[..., :2]
        return right.mean(axis=(1, 2))

    return reward


def best_found(strategy, seed, samples=SAMPLES):
    """The true reward of the candidate that looked best through the noise."""
    proposer, reward = strategy(PyramidSpace().sizes, seed), hidden_best(seed)
    noise, tried = np.random.default_rng([seed, 2]), []
    for _ in range(samples // ROUND):
        choices = proposer.propose(ROUND)
        seen = reward(choices) + noise.normal(0, NOISE, ROUND)
        proposer.learn(choices, seen)
        tried += zip(seen, reward(choices), strict=True)
    return max(tried)[1]
