"""Device images: writing them without a container engine, and checking them."""

from edgekit.release.packaging import package
from edgekit.release.verifying import verify

__all__ = ["package", "verify"]
