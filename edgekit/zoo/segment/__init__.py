"""The two segmenters, and the data, augmentation and loss that they share."""
