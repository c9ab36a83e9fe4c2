"""Time five folds of `thoraxnet crossval` against a stock and a tuned Lightning script.

Each is a whole command, with empty caches. Short trials, which are not counted, first find the
stock script's best precision and number of workers.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

sys.path[0] = str(Path(__file__).parent.parent)

from benchmarks.measuring import measure, write_result
from benchmarks.pace import steady_state
from benchmarks.workloads import parser, workload
from thoraxnet.data.parallel import usable_cores

LIMIT = 19.5 * 60


def main() -> None:
    args, more = parser(__doc__).parse_known_args()
    deadline, arms = time.perf_counter() + LIMIT, {}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        crossval, about = workload(args, more, work)

        def arm(name: str, *arguments: object) -> None:
            (work / name).mkdir()
            left, cache = deadline - time.perf_counter(), work / f"{name}-compiled"
            found = measure(*arguments, limit=left, TORCHINDUCTOR_CACHE_DIR=cache)
            arms[name] = found and found | steady_state(work / name)
            print(name, arms[name] or "did not finish in time", flush=True)

        pace = {"class_path": "benchmarks.pace.Pace", "init_args": {"folder": f"{work}/ours"}}
        own = ("--out", work / "run", "--data.cache_dir", work / "cache")
        arm("ours", *crossval, *own, f"--trainer.callbacks+={json.dumps(pace)}")
        stock = ("-m", "benchmarks.stock", "--paper", args.paper, "--like", work / "run")
        measure(*stock, "--workers", usable_cores(), "--out", work / "trials.json")
        trials = json.loads((work / "trials.json").read_text())
        best = ("--precision", trials[0][1], "--workers", trials[0][2])
        arm("stock", *stock, *best, "--out", work / "stock")
        arm("tuned", *stock, *best, "--out", work / "tuned", "--tuned")

    faster = min(arms[name]["seconds"] for name in ("stock", "tuned") if arms[name])
    ratios = {"ratio_to_faster": round(faster / arms["ours"]["seconds"], 2)}
    tried = {f"{precision}, {workers} workers": round(s, 4) for s, precision, workers in trials}
    write_result(args.out, about | ratios | arms | {"stock_seconds_a_step": tried})


if __name__ == "__main__":
    main()
