"""A file or standard input -> bytes -> text -> lines, a block at a time."""

import codecs
import gzip
import io
import logging
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import charset_normalizer

from .rows import FORMATS, MAX_RECORD, check_expansion, too_long

logger = logging.getLogger(__name__)

STDIN = "-"

_BLOCK = 1 << 20
# Accents, curly quotes and other alphabets in UTF-8. Windows-1252 would take these bytes for other letters.
_UTF_8 = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80|[\xc4-\xf4][\x80-\xbf]{1,2}[\xc4-\xf4][\x80-\xbf]")


class _Metered:
    """Hands gzip small pieces, and counts them."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self.stream, self.count = stream, 0

    def read(self, size: int) -> bytes:
        piece = self.stream.read(min(size, 8192))
        self.count += len(piece)
        return piece


class _Unpacked(io.RawIOBase):
    def __init__(self, stream: io.BufferedReader) -> None:
        packed: Any = _Metered(stream)
        self.packed, self.file, self.count = packed, gzip.GzipFile(fileobj=packed, mode="rb"), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self.file.readinto(buffer)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"the gzip data is cut short or damaged ({error}). Copy or download it again.") from None
        self.count += size
        check_expansion(self.packed.count, self.count, "If it is sound, unpack it first.")
        return size


@contextmanager
def open_bytes(path: str) -> Iterator[io.BufferedReader]:
    """The content of a file or of standard input, unpacked if it is gzipped."""
    with ExitStack() as stack:
        if path != STDIN:
            stream = stack.enter_context(open(path, "rb"))
        elif sys.stdin is None or sys.stdin.isatty():
            raise ValueError("nothing is piped in. Pipe the text in, or pass a file in place of -.")
        else:
            stream = io.BufferedReader(sys.stdin.buffer)  # type: ignore[type-var,arg-type]
            stack.callback(stream.detach)  # which leaves standard input open
        yield io.BufferedReader(_Unpacked(stream)) if stream.peek(2).startswith(b"\x1f\x8b") else stream


def read_text(stream: io.BufferedReader, encoding: str | None, name: str) -> Iterator[str]:
    """Blocks of text whose lines end in LF. The first block that is not ASCII decides the encoding."""
    named, line = encoding is not None, 1
    decoder = _decoder("ascii" if encoding is None else encoding, stream.peek(2))
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    while True:
        block = stream.read(_BLOCK)
        last = len(block) < _BLOCK
        if encoding is None and not block.isascii():
            block += b"" if last else _rest_of_character(block, stream)
            encoding = _detect(block, name)
            decoder = _decoder(encoding, block)
        try:
            text = newlines.decode(decoder.decode(block, last), last)
        except UnicodeDecodeError as error:
            line += _line_ends(error.object[: error.start].decode(error.encoding, "replace"))
            raise ValueError(
                f"line {line:,} cannot be read as {encoding} ({error.reason}). Correct it, or name another --encoding."
            ) from None
        if "\0" in text:
            raise ValueError(f"it is not text, or needs --encoding. {FORMATS}")
        if encoding == "cp1252" and not named and (found := _UTF_8.search(block)):
            line += _line_ends(block[: found.start()].decode(encoding))
            raise ValueError(
                f"line {line:,} looks like UTF-8, but other parts are not. Save it in one encoding, or name its "
                "--encoding."
            )
        text = text.removeprefix("\ufeff")
        yield text.rstrip("\n") if last else text
        if last:
            return
        line += text.count("\n")


def split_lines(blocks: Iterable[str]) -> Iterator[str]:
    rest, count = "", 0
    for block in blocks:
        lines = (rest + block).split("\n")
        if max(map(len, lines)) > MAX_RECORD:
            number = next(number for number, line in enumerate(lines, count + 1) if len(line) > MAX_RECORD)
            raise too_long(f"line {number:,}")
        rest = lines.pop()
        count += len(lines)
        yield from lines
    if rest:
        yield rest


def _decoder(encoding: str, start: bytes) -> codecs.IncrementalDecoder:
    try:
        "a".encode(encoding)  # refuses codecs that are not for text, too
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"it cannot be read as {encoding} ({error}). Choose another --encoding.") from None
    name = codecs.lookup(encoding).name
    if name in ("utf-16", "utf-32") and not start.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0")):
        name += "-le"  # as bytes.decode assumes
    return codecs.getincrementaldecoder(name)()


def _detect(sample: bytes, name: str) -> str:
    # Left free, the detector takes short Western text for one of dozens of rarer code pages, or for noise.
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=["utf_8", "utf_16", "cp1252"], preemptive_behaviour=False, threshold=10
    )
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)  # best() misreads "£5" in UTF-8
    if match is None:
        raise ValueError(
            f"it is not UTF-8, UTF-16 or Windows-1252 text. Name its --encoding. If it is binary, not text: {FORMATS}"
        )
    if match.encoding == "cp1252" and (example := re.search(r".{0,20}[^\x00-\x7f].{0,20}", str(match))):
        logger.warning(
            f"{name} is not UTF-8, and was read as Windows-1252, as in {example[0].strip()!r}. "
            "If that looks wrong, name its --encoding."
        )
    return match.encoding.replace("_", "-")


def _rest_of_character(block: bytes, stream: io.BufferedReader) -> bytes:
    """What takes `block` to a place where neither UTF-8 nor UTF-16 is cut in the middle of a character."""
    tail = bytearray(block[-2:])
    while (tail[-1] > 0x7F or 0xD8 <= tail[-2] <= 0xDB) and (pair := stream.read(2)):
        tail += pair
        if len(tail) > 4 * MAX_RECORD:
            raise too_long("a line")
    return bytes(tail[2:])


def _line_ends(text: str) -> int:
    return len(re.findall(r"\r\n?|\n", text))
