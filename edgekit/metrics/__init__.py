"""Task scores on a labelled set, and the drop from one model's to another's."""

from edgekit.metrics.scores import Drop, Scores, drop
from edgekit.metrics.scoring import score, score_float, score_frames, score_predictions

__all__ = ["Drop", "Scores", "drop", "score", "score_float", "score_frames", "score_predictions"]
