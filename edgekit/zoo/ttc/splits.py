"""What is held out. The rendered test walks are `encounters.TEST_ENCOUNTERS`."""

# Reported figures are measured on these KITTI sequences. Nothing trains or tunes on them.
TEST_SEQUENCES = ("0001", "0010", "0014", "0015", "0016")
VALIDATION_ENCOUNTERS = range(900_000, 900_060)  # what `--val rendered` scores on
