"""The tables and sentences that set scorers against each other."""

from collections.abc import Mapping, Sequence
from typing import Any

from thoraxnet.common.report.page import Table
from thoraxnet.common.report.wording import (
    MAIN_FIGURES,
    PHRASES,
    TITLES,
    in_sentence,
    number,
    p_equals,
    p_value,
    scorer,
    with_interval,
)

ALPHA = 0.05


def scorers_table(figures: Mapping[str, Mapping[str, Any]]) -> Table:
    """Tabulate each scorer's main metrics. Only the AUC has its interval here."""
    rows = [
        [
            scorer(name),
            f"{metrics['cases']['value']:,}",
            with_interval(metrics["auc"]),
            *(
                number(metrics[figure]["value"]).replace("undefined", "–")
                for figure in MAIN_FIGURES[1:]
            ),
        ]
        for name, metrics in figures.items()
    ]
    why = {
        metrics[f]["undefined"]
        for metrics in figures.values()
        for f in MAIN_FIGURES[1:]
        if metrics[f]["value"] is None
    }
    caption = "Each scorer, on the cases that it scored." + (
        f" A dash is undefined: {'; '.join(sorted(why))}." if why else ""
    )
    if any(
        metrics["auc"]["value"] is not None and metrics["auc"]["value"] < 0.5
        for metrics in figures.values()
    ):
        caption += (
            " An AUC below 0.5 separates the classes the other way round: 0.02 does so as well as"
            " 0.98."
        )
    header = ["Scorer", "Cases", "AUC (95% CI)", *(TITLES[name] for name in MAIN_FIGURES[1:])]
    return Table("scorers", caption, header, rows)


def pairs_table(pairs: Sequence[Mapping[str, Any]], name: str = "pairs") -> Table:
    tests = {"p": "p, DeLong"} | ({"p_holm": "p, Holm"} if len(pairs) > 1 else {})
    caption = "Paired tests of the AUC, and Cohen's kappa between the calls, on shared cases."
    if any("p_wilcoxon" in pair for pair in pairs):
        tests |= {"p_corrected_t_holm": "p, corrected t", "p_wilcoxon_holm": "p, Wilcoxon"}
        caption += " The t-test and Wilcoxon's are across folds, with Holm's correction."
    rows = [
        [
            scorer(pair["a"]),
            scorer(pair["b"]) + (", reversed" if pair.get("reversed") else ""),
            with_interval(pair, "auc_difference"),
            *(p_value(pair.get(test)) for test in tests),
            number(pair["kappa"]).replace("undefined", "–"),
        ]
        for pair in pairs
    ]
    if any("–" in row for row in rows):
        caption += (
            " A dash is undefined: a test needs variance, one across folds needs shared folds,"
            " and kappa needs two thresholds and calls that vary."
        )
    header = ["A", "B", "AUC, A − B (95% CI)", *tests.values(), "Kappa"]
    return Table(name, caption, header, rows, text_columns=2)


def verdicts(pairs: Sequence[Mapping[str, Any]], cases: int, about: str | None = None) -> list[str]:
    """Say whether A beats B, for each pair, or for those that have the scorer `about`."""
    return [
        _verdict(pair, len(pairs) > 1)
        + (f" Both scored {pair['cases']:,} of the cases." if pair["cases"] < cases else "")
        for pair in pairs
        if about in (None, pair["a"], pair["b"])
    ]


def _verdict(pair: Mapping[str, Any], corrected: bool) -> str:
    a, b = (f"{in_sentence(pair[side])} (AUC {number(pair[f'auc_{side}'])})" for side in "ab")
    if pair.get("reversed"):
        b = f"{in_sentence(pair['b'])} in reverse (AUC {number(pair['auc_b'])})"
    a = a[0].upper() + a[1:] if pair["a"] in PHRASES else a
    b += f", ranked {pair['ranked']}" if "ranked" in pair else ""
    if pair["p"] is None:
        return f"{a} cannot be tested against {b}: {pair['undefined']}."
    p = p_equals(pair["p_holm"]) + (" after Holm's correction" if corrected else "")
    if pair["p_holm"] >= ALPHA:
        return f"{a} is not clearly different from {b}, {p}."
    lower, higher = sorted((pair["auc_a"], pair["auc_b"]))
    if lower < 0.5 and higher - (1 - lower) < (pair["high"] - pair["low"]) / 2:
        return (
            f"{a} differs from {b}, {p}. But an AUC of {number(lower)} is {number(1 - lower)} in "
            "reverse, so this does not show which separates the classes better."
        )
    sentence = f"{a} scores {'higher' if pair['auc_difference'] > 0 else 'lower'} than {b}, {p}."
    if (across := pair.get("p_corrected_t_holm") or 0) >= ALPHA:
        sentence += f" That may be the luck of training: across folds, {p_equals(across)}."
    return sentence
