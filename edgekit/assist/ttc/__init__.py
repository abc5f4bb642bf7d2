"""Time to collision: each obstacle's `readings`, their `history`, and the `aid` that asks SimpleTTC."""
