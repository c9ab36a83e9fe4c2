"""Print the table of docs/speed.md from the results of train.py: python -m benchmarks.table"""

import json
from pathlib import Path
from statistics import mean

ARMS = ("ours", "stock", "tuned")
HEADER = (
    "| Paper | thoraxnet, seconds | Stock script, seconds | Tuned script, seconds "
    "| Against the faster script | Our loss | Stock loss | Standard error of the difference |"
)


def table() -> str:
    lines = [HEADER, "|---" * HEADER.count(" |") + "|"]
    for path in sorted(Path(__file__).parent.glob("results/train_*.json")):
        result = json.loads(path.read_text())
        losses = result["last_validation_loss"]
        cells = [
            f"`{result['paper']}`",
            *(f"{result[arm]['seconds']:.0f}" if result[arm] else "more" for arm in ARMS),
            f"{result['ratio_to_faster']:.2f}×",
            *(f"{mean(losses[arm]):.3f}" for arm in ARMS[:2]),
            f"{losses['standard_error_of_difference']:.3f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
