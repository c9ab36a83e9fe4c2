"""Checksums for compressed volumes. ITK reads a damaged one without a word, into wrong voxels."""

import errno
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from isal import igzip, isal_zlib

from thoraxnet.data.errors import InputError
from thoraxnet.data.storage.files import data_file, volume_suffix

COMPRESSED = re.compile(rb"^(CompressedData\s*=\s*True|encoding:\s*gz)", re.M | re.I)
HEADER_END = re.compile(rb"ElementDataFile\s*=\s*LOCAL\r?\n|\r?\n\r?\n")
BLOCK = 1 << 20
ZLIB_OR_GZIP = 32 + 15
UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.ENOENT)
"""Python reports ENOENT when it could write to none of the usual temporary folders."""


@contextmanager
def verified(path: Path) -> Iterator[Path]:
    """Check a volume's checksum, and yield the file to read. A `.nii.gz` is unpacked for that."""
    if volume_suffix(path) != ".nii.gz":
        _check_stream(path)
        yield path
        return
    with igzip.open(path) as packed, temporary_copy(packed, ".nii") as plain:
        yield plain


@contextmanager
def temporary_copy(source: io.BufferedIOBase, suffix: str) -> Iterator[Path]:
    """Write a stream to a file in the temporary folder, since ITK reads only files."""
    with ExitStack() as stack:
        try:
            handle, name = tempfile.mkstemp(suffix)
            stack.callback(os.unlink, name)
            with open(handle, "wb") as copy:
                shutil.copyfileobj(source, copy, BLOCK)
        except OSError as error:
            if error.errno not in UNWRITABLE:
                raise
            folder = f" {tempfile.tempdir}" if tempfile.tempdir else ""
            raise InputError(
                f"the temporary folder{folder}, where it is unpacked, is full or cannot be written "
                f"({error.strerror}). Make room there, or set TMPDIR to another folder"
            ) from error
        yield Path(name)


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
