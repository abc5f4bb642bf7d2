"""FCOS on an EfficientNet, with the plain decoder or a searched one."""
