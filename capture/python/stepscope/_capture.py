"""Whether this process is being recorded, and by whose wish: the script's or `stepscope run`'s."""

import atexit
import dataclasses
import os
from collections.abc import Sequence
from types import TracebackType
from typing import Literal, Self

from stepscope._findings import say_findings
from stepscope._installation import check_python
from stepscope._warning import say, warn_once

Detail = Literal["auto", "all"]
StrPath = str | os.PathLike[str]


class CaptureError(RuntimeError):
    """A capture cannot start as asked, for instance because its path exists."""


@dataclasses.dataclass(frozen=True)
class Capture:
    """A recording in progress. Leaving its `with` block stops it."""

    path: str | None = None
    """The capture folder; None if this torch cannot be recorded."""
    address: str | None = None
    """Where a viewer can connect."""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self is _current:
            stop()


_current: Capture | None = None
_supervised = False
_says_findings = False


def is_recording() -> bool:
    return _current is not None


def _forget_in_forked_child() -> None:
    global _current, _supervised
    _current, _supervised = None, False


os.register_at_fork(after_in_child=_forget_in_forked_child)


def start_supervised() -> None:
    """Called under `stepscope run` as soon as torch has been imported."""
    global _current, _supervised
    try:
        check_python()
        from stepscope import _recording

        _current = Capture(*_recording.start("", ""))
        _supervised = True
    except Exception as error:
        warn_once(f"not recording: {error}")


def _path_for_rank(path: str, group_rank: int | None) -> str:
    """Every rank runs the same script, and so asks for the same path."""
    rank = os.environ.get("RANK") if group_rank is None else str(group_rank)
    if not path or rank is None or os.environ.get("WORLD_SIZE") == "1":
        return path
    stem, ending = os.path.splitext(path.rstrip(os.sep))
    return f"{stem}.rank{rank}{ending}"


def start(
    path: StrPath | None = None,
    *,
    detail: Detail = "auto",
    listen: str | None = None,
    watch_nan: bool = False,
    snapshot: str | Sequence[str] = (),
    snapshot_every: int | None = None,
    max_size: int | str | None = None,
    findings: bool = True,
) -> Capture:
    """Records this process until stop() or exit, into a new folder at `path`.

    `max_size` limits the folder, in bytes or like "500MB"; old detail makes room for new.
    With `findings`, stopping prints the main ones on stderr, after a check of about 0.2 s at most.
    Under `stepscope run` the process is being recorded already, and that recording goes on unchanged.
    """
    global _current, _says_findings
    if detail not in ("auto", "all"):
        raise ValueError(f"detail must be 'auto' or 'all', not {detail!r}")
    if snapshot_every is not None and (not snapshot or snapshot_every < 1):
        raise ValueError("snapshot_every must be at least 1, and needs a snapshot pattern")
    import torch  # noqa: F401  Under `stepscope run`, this import is what starts recording.

    if _current is not None and _supervised:
        if path is not None:
            warn_once(f"recording to {_current.path} for `stepscope run`, not to {os.fspath(path)}")
        return _current
    if _current is not None:
        raise CaptureError(f"already recording to {_current.path}; call stepscope.stop() first")
    try:
        check_python()
        from stepscope import _recording

        own_path = _path_for_rank(os.fspath(path or ""), _recording.group_rank())
        _current = Capture(
            *_recording.start(
                own_path,
                listen or "",
                detail_all=detail == "all",
                watch_nan=watch_nan,
                snapshot=[snapshot] if isinstance(snapshot, str) else snapshot,
                snapshot_every=snapshot_every or 0,
                max_size="" if max_size is None else str(max_size),
            )
        )
    except ImportError as error:
        warn_once(f"not recording: {error}")
        return Capture()
    except RuntimeError as error:
        raise CaptureError(str(error)) from None
    _recording.add_what_exists()
    _says_findings = findings
    atexit.register(stop)
    say(f"recording to {_current.path}; watch it with: stepscope {_current.address}")
    return _current


def stop() -> None:
    """Ends the recording that start() began, and returns once it is all on disk."""
    global _current
    if _current is not None and not _supervised:
        from stepscope import _recording

        path, _current = _current.path, None
        atexit.unregister(stop)
        _recording.stop()
        if _says_findings and path:
            say_findings(path)
