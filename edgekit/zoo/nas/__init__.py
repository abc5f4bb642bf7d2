"""The architecture search for FCOS's decoder."""
