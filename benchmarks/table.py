"""Print the table of docs/speed.md from the results of train.py: python -m benchmarks.table"""

import json
from pathlib import Path

ARMS = ("ours", "stock", "tuned")


def table() -> str:
    lines = [
        "| Paper | thoraxnet, seconds | Stock script, seconds | Tuned script, seconds "
        "| Against the faster script |",
        "|---|---|---|---|---|",
    ]
    for path in sorted(Path(__file__).parent.glob("results/train_*.json")):
        result = json.loads(path.read_text())
        seconds = (f"{result[arm]['seconds']:.0f}" if result[arm] else "–" for arm in ARMS)
        cells = [f"`{result['paper']}`", *seconds, f"{result['ratio_to_faster']:.2f}×"]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
