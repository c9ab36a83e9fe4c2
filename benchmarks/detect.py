"""Time `detect` from a cold start, on a DICOM series of 300 slices.

    python -m benchmarks.detect CHEST.nii.gz

The series is a real chest CT, resampled to 300 slices of 512 × 512 pixels. It needs Linux or macOS.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from thoraxnet.data.parallel import usable_cores
from thoraxnet.data.tables.table import read_table
from thoraxnet.data.volumes.volume import read_volume, upright

ROOT = Path(__file__).parent.parent
SIZE = (512, 512, 300)


def write_series(source: Path, folder: Path) -> None:
    scan = upright(read_volume(source))
    spacing = (np.multiply(scan.GetSpacing(), np.subtract(scan.GetSize(), 1)) / SIZE).round(4)
    origin = np.round(scan.GetOrigin(), 3)
    resampled = sitk.Resample(
        scan, SIZE, outputOrigin=origin.tolist(), outputSpacing=spacing.tolist()
    )
    shared = {
        f"{name}UID": generate_uid()
        for name in ("StudyInstance", "SeriesInstance", "FrameOfReference")
    }
    folder.mkdir(parents=True)
    for index, plane in enumerate(sitk.GetArrayViewFromImage(resampled)):
        piece = Dataset()
        piece.file_meta = FileMetaDataset()
        piece.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        piece.SOPClassUID, piece.Modality, piece.PatientID = CTImageStorage, "CT", "benchmark"
        piece.set_pixel_data((plane + 1024).clip(0).astype(np.uint16), "MONOCHROME2", 16)
        piece.update(shared)
        piece.RescaleSlope, piece.RescaleIntercept = 1, -1024
        piece.InstanceNumber, piece.SliceThickness = SIZE[2] - index, spacing[2]
        piece.ImagePositionPatient = (origin + (0, 0, index) * spacing).round(4).tolist()
        piece.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        piece.PixelSpacing = [spacing[1], spacing[0]]
        piece.save_as(folder / f"{index:03}.dcm", enforce_file_format=True)


def timed(series: Path, out: Path) -> dict[str, float]:
    """Run the command in a new process. Its CPU time and its peak memory are the system's count."""
    command = [sys.executable, "-m", "thoraxnet", "detect", str(series), "--out", str(out)]
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("detect failed")
    return {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gib": usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20),
        "findings": len(read_table(out / "findings.csv", ["case"], may_be_empty=True).rows),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a whole chest CT")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--out", type=Path, default=ROOT / "benchmarks/results/detect.json")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        write_series(args.scan, series := Path(temporary, "series"))
        runs = [timed(series, Path(temporary, str(number))) for number in range(args.repeats)]
    medians = {name: round(statistics.median(run[name] for run in runs), 2) for name in runs[0]}
    hardware = {"cpu": platform.machine(), "cores": usable_cores()}
    result = {"scan": args.scan.name, "repeats": args.repeats, **medians, "hardware": hardware}
    args.out.write_text(json.dumps(result, indent=2) + "\n")
    print(result)


if __name__ == "__main__":
    main()
