"""Open each image of a cohort once, for all that `check`, the copies and the audit need of it."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from thoraxnet import __version__
from thoraxnet.data.cohort.cases import Cohort, Row, by_image
from thoraxnet.data.cohort.traits import VERSION as TRAITS_VERSION
from thoraxnet.data.cohort.traits import Traits, file_traits, mask_traits
from thoraxnet.data.errors import InputError, Problem
from thoraxnet.data.images.fingerprints import frame_digest
from thoraxnet.data.images.gutters import shows_two_panes
from thoraxnet.data.images.landmarks import Landmarks, find_landmarks
from thoraxnet.data.images.reading import read_frames
from thoraxnet.data.images.scan_area import scan_outline
from thoraxnet.data.masks.lesions import filled_box_of, outline_of
from thoraxnet.data.parallel import over_files
from thoraxnet.data.storage.files import is_volume, needs_itk, stamp
from thoraxnet.data.storage.records import Records, key_of

VERSIONS = (__version__, TRAITS_VERSION, 3)
"""Raise the last with any change to what the readers, the landmarks or the search give."""

Record = dict[str, Any]
"""What a file holds. A cached one is JSON and names no row, so a table can be edited freely."""


@dataclass(frozen=True, slots=True)
class SurveyedFrame:
    """A frame of an image, or a whole volume, with a row that names its file."""

    row: Row
    digest: str
    landmarks: Landmarks | None = None


@dataclass(frozen=True)
class Survey:
    """What a cohort's files hold."""

    cache: Path | None = None
    traits: dict[int, Traits] = field(default_factory=dict)
    """By row number, for each row whose image could be opened."""
    frames: list[SurveyedFrame] = field(default_factory=list)
    blank_digests: set[str] = field(default_factory=set)
    """Blank frames are identical without being copies, so they are not among `frames`."""
    undivided: list[Row] = field(default_factory=list)
    """The rows whose image shows two panes, and is taken as one."""
    problems: list[Problem] = field(default_factory=list)


def survey(cohort: Cohort, cache: Path | None, *, open_volumes: bool = False) -> Survey:
    """Open the files that the cache does not know yet, and return what all of them hold.

    Only the header of a volume is read, unless `open_volumes` asks for its faults and digest.
    """
    files = by_image(row for row in cohort.rows if row.cells.get("image"))
    found = Survey(cache)
    with Records(cache) as records:
        keys = [_key(rows) for rows in files]
        cached = [key in records for key in keys]
        unread = [rows for rows, known in zip(files, cached, strict=True) if not known]
        paths = {path for rows in unread for row in rows for path in (row.image, row.mask) if path}
        mapped = over_files(any(map(needs_itk, paths)))
        opened = mapped(partial(_open, open_volumes=open_volumes), unread, "Reading")
        for rows, key, known in zip(files, keys, cached, strict=True):
            record = records[key] if known else next(opened)
            # A fault may pass once a decoder is installed, and `check` must open each volume.
            if not known and "frames" in record and "problems" not in record:
                records[key] = record
            _add(found, rows, record)
        next(opened, None)  # ends the workers and the progress bar
    return found


def _key(rows: list[Row]) -> str:
    masks = {_mask_name(row): stamp(row.mask) for row in rows if row.mask}
    boxes = sorted({repr((row.box, row.pane)) for row in rows if row.box})
    return key_of(VERSIONS, stamp(rows[0].image), sorted(masks.items()), *boxes)


def _mask_name(row: Row) -> str:
    return f"{row.mask} {row.segment} {row.pane}"


def _add(found: Survey, rows: list[Row], record: Record) -> None:
    """Enter a file's record under the rows that name the file."""
    found.problems.extend(record.get("problems", ()))
    found.frames.extend(record.get("volumes", ()))
    blank = False
    for digest, landmarks in record.get("frames", ()):
        if landmarks:
            found.frames.append(SurveyedFrame(rows[0], digest, Landmarks.from_text(landmarks)))
        else:
            found.blank_digests.add(digest)
            blank = True
    if record.get("two_panes"):
        found.undivided.extend(row for row in rows if row.pane is None)
    if "traits" not in record:
        return
    for row in rows:
        traits, empty = record.get("masks", {}).get(row.mask and _mask_name(row), ({}, False))
        found.traits[row.number] = record["traits"] | traits if traits else record["traits"]
        if blank:
            found.problems.append(
                Problem(row.number, f"image {row.image} is blank", stops_run=False)
            )
        if empty:
            message = f"mask {row.mask} is empty, so --data.roi true would refuse this row"
            found.problems.append(Problem(row.number, message, stops_run=False))


def _open(rows: list[Row], *, open_volumes: bool) -> Record:
    """Read the one file that these rows name."""
    try:
        if not is_volume(rows[0].image):
            return _open_picture(rows)
        record = _open_volume(rows) if open_volumes else {}
        return record | {"traits": file_traits(rows[0].image, None)}
    except InputError as error:
        return {"problems": [Problem(row.number, str(error)) for row in rows]}


def _open_volume(rows: list[Row]) -> Record:
    from thoraxnet.data.cohort.volume_check import check_volume

    digests, problems = check_volume(rows)
    return {
        "volumes": [SurveyedFrame(row, digest) for row, digest in digests],
        "problems": problems,
    }


def _open_picture(rows: list[Row]) -> Record:
    image = rows[0].image
    frames = read_frames(image)
    record: Record = {"traits": file_traits(image, frames[0]), "frames": [], "masks": {}}
    record["two_panes"] = shows_two_panes(frames[0])
    for frame in frames:
        blank = frame.min() == frame.max()
        landmarks = "" if blank else find_landmarks(frame, scan_outline(frame)).to_text()
        record["frames"].append((frame_digest(frame).decode(), landmarks))
    for row in rows:
        try:
            if row.box:
                filled_box_of(row, frames[0].shape)
            if row.mask:
                mask = outline_of(row, frames[0].shape)
                record["masks"][_mask_name(row)] = (mask_traits(mask), not mask.any())
        except InputError as error:
            record.setdefault("problems", []).append(Problem(row.number, str(error)))
    return record
