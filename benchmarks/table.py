"""Print the table of docs/speed.md from the results of train.py: python -m benchmarks.table"""

import json
from pathlib import Path

ARMS = ("ours", "stock", "tuned")


def table() -> str:
    lines = [
        "| Paper | Against stock | Against tuned | Seconds | Cases a second | Peak GiB |",
        "|---|---|---|---|---|---|",
    ]
    for path in sorted(Path(__file__).parent.glob("results/train_*.json")):
        result = json.loads(path.read_text())
        ratios = (result[f"ratio_to_{arm}"] for arm in ARMS[1:])
        cells = [f"`{result['paper']}`", *(f"{own:.2f}×" if own else "–" for own in ratios)]
        for name, digits in {"seconds": 0, "cases_per_second": 0, "peak_gib": 1}.items():
            each = (f"{result[arm][name]:.{digits}f}" if result[arm] else "–" for arm in ARMS)
            cells.append(" / ".join(each))
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
