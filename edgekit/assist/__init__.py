"""The navigation aids. They run on boards: Python 3.6, NumPy and OpenCV.

These are reference applications, not certified mobility aids.
"""

import sys
from types import ModuleType
from typing import Any


class _Package(ModuleType):
    """`edgekit.assist(...)` is the command's function, `session.assist`: this package holds its name."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        from edgekit.assist.session import assist

        return assist(*arguments, **keywords)


sys.modules[__name__].__class__ = _Package
