"""Sources that do not wait for their reader: standard input, a named pipe, a stream's URL."""

import errno
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError, reason
from .containers import main_stream, packets_of
from .frames import Damage, Frame
from .printing import without_secrets
from .sources import Source
from .video import BEFORE_FIRST_KEY, Decoder, Entry, decode

STANDARD_INPUT = "-"
TIMEOUT = 15.0  # Seconds of silence; longer than a camera takes to start sending.
# Not `file`: a playlist from the network may not lead to this machine's files.
_PROTOCOLS = "crypto,http,httpproxy,https,rtmp,rtmps,rtp,rtsp,rtsps,srt,srtp,tcp,tls,udp"
_PROBING = "500000"  # Microseconds of a stream that FFmpeg studies first; by default five seconds.
_WAITING = 8  # Frames that wait for the detector; enough to ride out a slow one.
_GRACE = 1.0  # Seconds by which a frame may be late before older ones make room for it.
_LONGEST_STEP = 1.0  # Seconds; a longer jump in a stream's times is a change of its clock.


def is_url(text: str) -> bool:
    """Whether a source's name is a URL."""
    return re.match(r"[A-Za-z][A-Za-z0-9+]+://", text) is not None


class Inbox:
    """The newest frames, on their way from a decoding thread to the detector."""

    def __init__(self) -> None:
        self.skipped = 0
        self._frames: deque[Frame] = deque()
        self._changed = threading.Condition()
        self.is_closed = False
        self._last_heard = 0.0

    def hear(self) -> None:
        """Note that the source is alive, though what it sent may give no frame that is wanted."""
        self._last_heard = time.monotonic()

    def put(self, frame: Frame, due: float | None) -> None:
        """Wait for room until the frame is due, and then make room by skipping the oldest."""
        with self._changed:
            patience = None if due is None else due - time.monotonic()
            self._changed.wait_for(lambda: len(self._frames) < _WAITING or self.is_closed, patience)
            if self.is_closed:
                return
            if len(self._frames) >= _WAITING:
                self._frames.popleft()
                self.skipped += 1
            self._frames.append(frame)
            self._changed.notify_all()

    def take(self, timeout: float) -> Frame | None:
        """The oldest frame; None once it is closed and empty."""
        with self._changed:
            self.hear()
            while not (self._frames or self.is_closed):
                if (left := self._last_heard + timeout - time.monotonic()) <= 0:
                    raise TimeoutError
                self._changed.wait(left)
            self._changed.notify_all()
            return self._frames.popleft() if self._frames else None

    def close(self) -> None:
        """Accept no more frames."""
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()


@dataclass(frozen=True, eq=False)
class LiveSource(Source):
    """It is read once, until it ends or its inbox is closed. Only `address` may hold a password."""

    address: str = field(default=STANDARD_INPUT, repr=False)
    timeout: float = TIMEOUT
    inbox: Inbox = field(default_factory=Inbox)

    @classmethod
    def of(cls, address: str) -> LiveSource:
        """From `-`, a URL or a pipe's path."""
        if is_url(address):
            place = without_secrets(address).partition("://")[2]
            name = re.sub(r"[^\w.-]+", "_", place).strip("_.")[:100] or "stream"
        else:
            name = "stdin" if address == STANDARD_INPUT else Path(address).name
        return cls(Path(name), name, address=address)

    def __str__(self) -> str:
        if self.address == STANDARD_INPUT:
            return "standard input"
        return without_secrets(self.address)

    @property
    def is_still(self) -> bool:
        """Never, whatever its name."""
        return False

    @property
    def files(self) -> list[Path]:
        """None that could be read again."""
        return []

    def _length(self) -> int:
        return 0

    def _read(
        self, wanted: range, entry: Entry | None, decoder: Decoder | None
    ) -> Iterator[Frame | Damage]:
        damage: deque[Damage] = deque()
        # A read from a stalled pipe cannot be interrupted, so this thread may be left behind.
        threading.Thread(target=self._receive, args=(wanted, damage), daemon=True).start()
        try:
            while (frame := self.inbox.take(self.timeout)) is not None:
                yield frame
                while damage:
                    yield damage.popleft()
            yield from list(damage)
        except TimeoutError:
            yield Damage(f"timed out: nothing came for {self.timeout:g} s")
        finally:
            self.inbox.close()

    def _open(self, stack: ExitStack) -> Any:
        import av

        options = {"analyzeduration": _PROBING, "protocol_whitelist": _PROTOCOLS}
        if is_url(self.address):
            # Later than the inbox gives up, so that a stall has one message.
            container = av.open(self.address, options=options, timeout=2 * self.timeout)
        else:
            is_standard = self.address == STANDARD_INPUT
            file = sys.stdin.fileno() if is_standard else self.address
            pipe = stack.enter_context(open(file, "rb", 0, closefd=not is_standard))  # noqa: SIM115
            container = av.open(pipe, "r", options=options | {"protocol_whitelist": "none"})
        return stack.enter_context(container)

    def _receive(self, wanted: range, damage: deque[Damage]) -> None:
        try:
            with ExitStack() as stack:
                self._pass_on(self._open(stack), wanted, damage)
        except InputError as error:
            damage.append(Damage(str(error).removeprefix(f"{self}: ")))
        except Exception as error:  # Only its bare reason: its text could hold the address.
            cause = reason(error) if getattr(error, "strerror", None) else type(error).__name__
            damage.append(Damage(f"not a readable stream ({cause})"))
        finally:
            self.inbox.close()

    def _pass_on(self, container: Any, wanted: range, damage: deque[Damage]) -> None:
        """Frames that come faster than their times are held up, as a player would hold them."""
        is_recording = (container.size or 0) > 0  # A whole file can wait, so none is skipped.
        # JPEGs over HTTP have no times, but each is sent as it is taken.
        is_webcam = container.format.name == "mpjpeg" and not is_recording
        opened = time.monotonic()
        due = clock = None
        stream = main_stream(container, self)

        def packets() -> Iterator[Any]:
            try:
                for packet in packets_of(stream):
                    if self.inbox.is_closed:
                        return
                    self.inbox.hear()
                    yield packet
            except OSError as error:
                # FFmpeg takes the end of an HTTP stream that stated no length for a failure.
                if is_recording or error.errno != errno.EIO:
                    raise

        for item in decode(stream, packets(), self, wanted, rate=self.rate):
            if isinstance(item, Damage):
                if item.cause != BEFORE_FIRST_KEY:  # One always joins a stream in the middle.
                    damage.append(item)
                continue
            if is_webcam and item.time is None:
                item = item._replace(time=time.monotonic() - opened)
            if due is None or clock is None:
                due = time.monotonic() + _GRACE
            else:
                due += min(max(item.clock - clock, 0), _LONGEST_STEP * wanted.step)
            clock = item.clock
            self.inbox.put(item, None if is_recording else due)
