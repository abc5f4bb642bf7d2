"""The KITTI tracking sequences that reported figures are measured on. Nothing trains or tunes on them."""

TEST_SEQUENCES = ("0001", "0010", "0014", "0015", "0016")
