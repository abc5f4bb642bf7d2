"""Everything that runs on a board: Python 3.6, NumPy, OpenCV and the vendor's own module."""

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgekit.runtime.model import Model as Model


class _Package(ModuleType):
    """Offers `Model` without importing NumPy before it is used. Python 3.6 has no module `__getattr__`."""

    def __getattr__(self, name: str) -> Any:
        if name != "Model":
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        from edgekit.runtime.model import Model

        return Model


sys.modules[__name__].__class__ = _Package
