"""Walks a JSON file from front to back, holding a few blocks at a time."""

import codecs
import contextlib
import functools
import itertools
import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import InputError
from fastmetrics.core.threads import ordered_map
from fastmetrics.io.arrow import is_ascii
from fastmetrics.io.files import InputFile, reading
from fastmetrics.io.json import kernels
from fastmetrics.io.json.columns import Field, Scanned, new_stack, scan

BLOCK = 6 << 20
MAX_RECORD = 64 << 20
MAX_VALUE = 1 << 30
_LAST_BOUNDARY = re.compile(rb".*\}\s*(,)\s*\{", re.DOTALL)
_TOKEN = re.compile(rb"[^ \t\r\n]")


@contextlib.contextmanager
def open_json(path: InputFile, encoding: str, threads: int) -> Iterator["JsonStream"]:
    """A stream at the start of the file's one value. Nothing may follow that value."""
    with reading(path), path.stream() as file:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        utf8_file = file if is_utf8 else pa.transcoding_input_stream(file, encoding, "utf-8")
        stream = JsonStream(utf8_file, str(path), threads)
        yield stream
        if stream.peek():
            raise stream.malformed(0, "the end of the file")


class JsonStream:
    def __init__(self, file: Any, origin: str, threads: int) -> None:
        self._file = file
        self._origin = origin
        self._threads = threads
        self._unread: bytes = file.read(3)
        self.offset = 0  # of `_unread` in the file
        if self._unread == codecs.BOM_UTF8:
            self._advance(3)

    def peek(self) -> str:
        """The first character of the next token; none at the end."""
        while not (token := _TOKEN.search(self._unread)):
            self._advance(len(self._unread))
            if not self._fill(min(BLOCK, 1 << 16)):
                return ""
        self._advance(token.start())
        return chr(self._unread[0])

    def abandon(self) -> None:
        """Leave the rest unread, for a reader that has what it came for."""
        self._file = pa.BufferReader(b"")
        self._unread = b""

    def members(self) -> Iterator[str]:
        """The keys of an object. The caller must read each one's value."""
        self._expect("{")
        if self.peek() == "}":
            self._advance(1)
            return
        while True:
            if self.peek() != '"':
                raise self.malformed(0, "a key in quotes")
            key = json.loads(self.value())
            self._expect(":")
            yield key
            if self._expect(",}") == "}":
                return

    def value(self) -> bytes:
        """The text of the next value, checked."""
        self.peek()
        while True:
            data = np.frombuffer(self._unread + b"\0", np.uint8)
            stack = new_stack()
            end = kernels.skip_value(data, stack)
            stopped_at = end if end >= 0 else -1 - end
            open_ended = stopped_at == len(self._unread)  # more of the file may continue the value
            if open_ended and len(self._unread) > MAX_VALUE:
                raise self._refusal(0, f"a value is longer than the limit of {MAX_VALUE:,} bytes")
            if not open_ended or not self._fill(len(self._unread)):
                break
        if end < 0:
            raise self._failure(stopped_at, too_deep=bool(stack[-1]))
        text = self._unread[:end]
        self._check_text(data[:end])
        self._advance(end)
        return text

    def records(self, wanted: Mapping[str, Field]) -> Iterator[Scanned]:
        """The columns of an array of objects, a block at a time.

        Blocks are cut where one record seems to end, and scanned in parallel. That guess is sound if the block
        before ended on a record; if not, what was left of it is scanned again together with this one.
        """
        self._expect("[")
        if self.peek() == "]":
            self._advance(1)
            return
        ahead: deque[Array] = deque()
        leftover = b""
        blocks = self._blocks(ahead)
        scan_block = functools.partial(scan, wanted=wanted)
        # A short array ends in the first block, and reading ahead would be a waste.
        first = map(scan_block, itertools.islice(blocks, 1))
        for scanned in itertools.chain(first, ordered_map(scan_block, blocks, self._threads)):
            block = ahead.popleft()
            if leftover:
                block = np.concatenate([np.frombuffer(leftover, np.uint8), block])
                scanned = scan_block(block)
            closed = scanned.status == kernels.CLOSED
            if not closed and scanned.failed_at < len(block) - 1:  # to fail at the final zero is only to run out
                self._unread = block[:-1].tobytes()
                raise self._failure(scanned.failed_at, scanned.too_deep)
            self._check_text(block[: scanned.used])
            leftover = block[scanned.used : -1].tobytes()
            self.offset += scanned.used
            if scanned.rows:
                yield scanned
            if closed:
                self._unread = b"".join([leftover, *(later[:-1].data for later in ahead), self._unread])
                return
            if len(leftover) > MAX_RECORD:
                raise self._refusal(0, f"a record is longer than the limit of {MAX_RECORD:,} bytes")
        raise self.malformed(len(leftover), "more")

    def _blocks(self, ahead: deque[Array]) -> Iterator[Array]:
        """The rest of the file in blocks that end in a zero byte. Each is also put in `ahead`."""
        while True:
            kept = len(self._unread)
            block = np.empty(max(kept, BLOCK) + BLOCK // 16 + 2, np.uint8)
            block[:kept] = np.frombuffer(self._unread, np.uint8)
            size = kept + self._file.readinto(block[kept:-1])
            if not size:
                return
            tail = block[max(size - (1 << 16), 0) : size].tobytes()
            is_full = size == len(block) - 1  # if not, the file ends here
            boundary = _LAST_BOUNDARY.match(tail) if is_full else None
            self._unread = tail[boundary.end(1) :] if boundary else b""
            size -= len(self._unread)
            block[size] = 0
            ahead.append(block[: size + 1])
            yield ahead[-1]

    def malformed(self, at: int, expected: str = "") -> InputError:
        if at >= len(self._unread):
            return self._refusal(at, "the JSON is cut short. Write or copy the file again")
        excerpt = self._unread[at : at + 20].decode(errors="replace")
        problem = f"malformed JSON at {excerpt!r}"
        if expected:
            problem += f", in place of {expected}"
        if "\0" in excerpt:
            problem += "; if the file is UTF-16, set `encoding`"
        return self._refusal(at, problem)

    def _failure(self, at: int, too_deep: bool) -> InputError:
        if too_deep:
            return self._refusal(at, f"nesting is deeper than the limit of {kernels.MAX_DEPTH}")
        return self.malformed(at)

    def _refusal(self, at: int, problem: str) -> InputError:
        return InputError(f"{self._origin}, byte {self.offset + at}: {problem}.")

    def _check_text(self, data: Array) -> None:
        try:
            if not is_ascii(data):
                data.tobytes().decode()
        except UnicodeDecodeError as error:
            raise self._refusal(error.start, "this is not UTF-8. Save it so, or set `encoding`") from None

    def _expect(self, characters: str) -> str:
        character = self.peek()
        if not character or character not in characters:
            raise self.malformed(0, " or ".join(map(repr, characters)))
        self._advance(1)
        return character

    def _advance(self, size: int) -> None:
        self._unread = self._unread[size:]
        self.offset += size

    def _fill(self, size: int) -> bool:
        more = self._file.read(max(size, 1))
        self._unread += more
        return bool(more)
