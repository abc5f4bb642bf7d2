"""Board profiles: everything that edgekit knows about a target, read from one TOML file."""

from edgekit.target.profile import Precision, Target, load_target, profile_paths

__all__ = ["Precision", "Target", "load_target", "profile_paths"]
