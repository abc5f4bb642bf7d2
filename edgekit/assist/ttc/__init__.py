"""Time to collision: `readings` of each tracked obstacle, their `history`, and the `aid` that asks SimpleTTC."""
