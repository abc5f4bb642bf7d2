"""The errors that edgekit reports to users, and the exit codes of its commands."""

from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    TOOL_FAILED = 1
    BAD_INPUT = 2
    PREPARED = 3
    GATE_MISSED = 4
    INTERRUPTED = 130


class EdgekitError(Exception):
    """A failure whose message names the cause and the way out. The CLI shows it with no traceback."""

    exit_code = Exit.TOOL_FAILED


class InputError(EdgekitError):
    """A file, setting or model that edgekit cannot use. Nothing was written."""

    exit_code = Exit.BAD_INPUT


class ToolError(EdgekitError):
    """A vendor tool or a board failed."""
