"""Progress bars. The CLI switches them on; the Python API stays silent."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress


_bars: Progress | None = None
_lock = threading.Lock()


@contextlib.contextmanager
def shown(console: Console) -> Iterator[None]:
    """Draw bars on `console` inside this block, if it is a terminal."""
    global _bars
    if console.is_terminal:
        from rich import progress

        _bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
    try:
        yield
    finally:
        if _bars is not None:
            _bars.stop()
        _bars = None


@contextlib.contextmanager
def bar(description: str, total: float | None = None) -> Iterator[Callable[[float, str], None]]:
    """Show one bar, and yield a function that takes the amount done and a new description."""
    bars = _bars
    if bars is None:
        yield lambda done, text: None
        return
    with _lock:
        task = bars.add_task(description, total=total)
        bars.start()
    try:
        yield lambda done, text: bars.update(task, completed=done, description=text)
    finally:
        with _lock:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()


def track[T](iterable: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the items of `iterable`, under a bar that shows the time left."""
    if total is None and isinstance(iterable, Sized):
        total = len(iterable)
    with bar(description, total) as update:
        for done, item in enumerate(iterable, 1):
            yield item
            update(done, description)
