"""Checksums for compressed volumes. ITK reads a damaged one without a word, into wrong voxels."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from isal import igzip, isal_zlib

from thoraxnet.data.errors import InputError
from thoraxnet.data.files import data_file, volume_suffix

COMPRESSED = re.compile(rb"^(CompressedData\s*=\s*True|encoding:\s*gz)", re.M | re.I)
HEADER_END = re.compile(rb"ElementDataFile\s*=\s*LOCAL\r?\n|\r?\n\r?\n")
BLOCK = 1 << 20
ZLIB_OR_GZIP = 32 + 15


@contextmanager
def verified(path: Path) -> Iterator[Path]:
    """The file for ITK to read. A `.nii.gz` is unpacked here, which is also faster."""
    if volume_suffix(path) != ".nii.gz":
        _check_stream(path)
        yield path
        return
    handle, name = tempfile.mkstemp(".nii")
    try:
        with open(handle, "wb") as plain, igzip.open(path) as packed:
            shutil.copyfileobj(packed, plain, BLOCK)
        yield Path(name)
    finally:
        Path(name).unlink()


def _check_stream(path: Path) -> None:
    with path.open("rb") as file:
        header = file.read(1 << 16)
    data, end = data_file(path), HEADER_END.search(header)
    start = 0 if data or not end else end.end()
    if not COMPRESSED.search(header[: start or None]) or not (data or start):
        return
    stream = isal_zlib.decompressobj(ZLIB_OR_GZIP)
    with (data or path).open("rb") as file:
        file.seek(start)
        while not stream.eof and (block := stream.unconsumed_tail or file.read(BLOCK)):
            stream.decompress(block, 16 * BLOCK)
    stream.flush()
    if not stream.eof:
        raise InputError(f"{(data or path).name} is cut off or damaged")
