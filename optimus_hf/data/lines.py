"""A file or standard input -> bytes -> text -> lines, a block at a time."""

import codecs
import gzip
import io
import logging
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import IO, Any

import chardet

from .rows import FORMATS, MAX_RECORD, check_expansion, too_long

logger = logging.getLogger(__name__)

STDIN = "-"
GZIP = b"\x1f\x8b"

_BLOCK = 1 << 20
# Left free, the detector takes short Western text for one of dozens of rarer code pages.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp932", "gb18030", "cp949"]
_ENCODINGS += [f"cp{page}" for page in range(1250, 1257)]
# Accents, curly quotes and other alphabets in UTF-8. Windows-1252 would take these bytes for other letters.
_UTF_8 = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80|[\xc4-\xf4][\x80-\xbf]{1,2}[\xc4-\xf4][\x80-\xbf]")


def open_bytes(path: str) -> AbstractContextManager[IO[bytes]]:
    if path == STDIN and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("nothing is piped in. Pipe the text in, or pass a file in place of -.")
    return nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb")


def read_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """The content, unpacked if it is gzipped. Only the last block is short, and it may be empty."""
    start, packed, unpacked = io.BytesIO(stream.read(2)), 0, 0

    def metered(size: int) -> bytes:
        nonlocal packed
        piece = start.read(size) or stream.read(min(size, 8192))
        packed += len(piece)
        return piece

    zipped = start.getvalue() == GZIP
    source: Any = SimpleNamespace(read=metered)
    file = gzip.GzipFile(fileobj=source, mode="rb") if zipped else stream
    while True:
        try:
            block = (b"" if zipped else start.read()) + file.read(_BLOCK) + file.readline(_BLOCK)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"the gzip data is cut short or damaged ({error}). Copy or download it again.") from None
        if zipped:
            check_expansion(packed, unpacked := unpacked + len(block), "If it is sound, unpack it first.")
        yield block
        if len(block) < _BLOCK:
            return


def read_text(blocks: Iterable[bytes], encoding: str | None, name: str) -> Iterator[str]:
    """Blocks of text whose lines end in LF. The first block that is not ASCII decides the encoding."""
    try:
        "".encode(encoding or "ascii")  # refuses codecs that are not for text, too
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"it cannot be read as {encoding} ({error}). Choose another --encoding.") from None
    named, line, decoder = encoding, 1, codecs.getincrementaldecoder(encoding or "ascii")()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for block in blocks:
        last = len(block) < _BLOCK
        if not encoding and (not block.isascii() or b"\0" in block):
            decoder = codecs.getincrementaldecoder(encoding := _detect(block, name))()
        if encoding == "cp1252" and not named and (found := _UTF_8.search(block)):
            line += len(block[: found.end()].splitlines()) - 1
            raise ValueError(f"line {line:,} looks like UTF-8, unlike others. Correct it, or name the --encoding.")
        try:
            text = newlines.decode(decoder.decode(block, last), last).removeprefix("\ufeff")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += newlines.decode(error.object[: error.start].decode(error.encoding, "replace"), True).count("\n")
            raise ValueError(
                f"line {line:,} cannot be read as {encoding} ({getattr(error, 'reason', error)}). Correct it, or name "
                "another --encoding."
            ) from None
        if "\0" in text:
            raise ValueError(f"it is not text, or needs --encoding. {FORMATS}")
        yield text.rstrip("\n") if last else text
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


def _detect(block: bytes, name: str) -> str:
    """Unicode or Windows-1252. Any other guess is too often wrong to be more than advice."""
    # The detector judges a code page by the start of its sample, so that must not be plain ASCII.
    sample = block if b"\0" in block else b"".join(line for line in block.splitlines(True) if not line.isascii())
    guesses = chardet.detect_all(sample, ignore_threshold=True, max_bytes=len(sample), include_encodings=_ENCODINGS)
    best = guesses[0]["encoding"] or ""
    if best.lower().startswith("utf"):
        return best
    if not best or b"\0" in block:
        raise ValueError(f"it is not text, or needs --encoding. {FORMATS}")
    close = (guess["encoding"] or best for guess in guesses if guess["confidence"] >= 0.8 * guesses[0]["confidence"])
    western = sample.decode("cp1252", "replace")
    if all(sample.decode(guess, "replace") != western for guess in close):
        raise ValueError(
            f"it is not UTF-8. If it has {_example(sample.decode(best, 'replace'))}, pass --encoding {best}; if "
            f"{_example(western)}, --encoding cp1252; or name another."
        )
    logger.warning(f"{name} is read as Windows-1252, as in {_example(western)}. If that is wrong, name its --encoding.")
    return "cp1252"


def _example(text: str) -> str:
    return repr(" ".join(re.findall(r".{0,20}[^\x00-\x7f].{0,20}", text[:10_000].replace("\r", "\n"))[:3]).strip())
