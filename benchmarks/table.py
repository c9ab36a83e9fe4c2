"""Print the tables of docs/speed.md from the results of train.py: python -m benchmarks.table"""

import json
from pathlib import Path
from statistics import mean

ARMS = ("ours", "stock", "tuned")


def speeds(result: dict) -> dict[str, str]:
    ours, stock, tuned = (
        f"{result[arm]['seconds']:.0f}" if result[arm] else "more" for arm in ARMS
    )
    own, *others = (result[arm]["cases_per_second"] for arm in ARMS if result[arm])
    return {
        "thoraxnet, seconds": ours,
        "Stock script, seconds": stock,
        "Tuned script, seconds": tuned,
        "Against the faster script": f"{result['ratio_to_faster']:.2f}×",
        "The epochs alone": f"{own / max(others):.2f}×",
    }


def losses(result: dict) -> dict[str, str]:
    last = result["last_validation_loss"]
    return {
        "Our loss": f"{mean(last['ours']):.3f}",
        "Stock loss": f"{mean(last['stock']):.3f}",
        "Standard error of the difference": f"{last['standard_error_of_difference']:.3f}",
    }


def tables() -> list[str]:
    files = sorted(Path(__file__).parent.glob("results/train_*.json"))
    results, found = [json.loads(file.read_text()) for file in files], []
    for cells_of in (speeds, losses):
        rows = [{"Paper": f"`{result['paper']}`"} | cells_of(result) for result in results]
        header, *lines = (
            f"| {' | '.join(cells)} |" for cells in (rows[0], *map(dict.values, rows))
        )
        found.append("\n".join([header, "|---" * len(rows[0]) + "|", *lines]))
    return found


if __name__ == "__main__":
    print(*tables(), sep="\n\n")
