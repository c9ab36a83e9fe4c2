"""The tables and sentences that set models, baselines and readers against each other."""

from collections.abc import Mapping, Sequence
from typing import Any

from thoraxnet.common.report.baselines import REVERSED
from thoraxnet.common.report.page import Section, Table
from thoraxnet.common.report.wording import (
    PHRASES,
    TITLES,
    in_sentence,
    metric,
    number,
    p_equals,
    p_value,
    scorer,
    sentence_case,
    with_interval,
)
from thoraxnet.common.stats.rates import RATIOS

ALPHA = 0.05
MAIN, FURTHER = ("auc", "sensitivity", "specificity"), ("accuracy", "ppv", "npv", "f1", *RATIOS)
ACROSS_FOLDS = {"p_corrected_t_holm": "p, corrected t-test", "p_wilcoxon_holm": "p, Wilcoxon"}
RANKED = {
    "within the same folds": " To be comparable with a cross-validated model, every AUC is the "
    "mean over that model's folds, and can differ a little from the AUC of all the cases at once.",
    "with the folds pooled": " The models were cross-validated on different folds, so every AUC "
    "pools the folds, and can differ a little from that in a model's own report.",
}

Scorers = Mapping[str, Mapping[str, Any]]
"""Metrics, by the name of their scorer."""
Tests = Sequence[Mapping[str, Any]]


def scorers_table(
    scorers: Scorers,
    name: str = "scorers",
    title: str = "Performance of each model or reader",
    keys: Sequence[str] = MAIN,
    counted: str = "Cases",
) -> Table:
    """Tabulate these metrics of each scorer. One that no scorer has is left out."""
    shown = [key for key in keys if any(own[key]["value"] is not None for own in scorers.values())]
    rows = [
        [
            scorer(who),
            f"{own['cases']['value']:,}",
            *(_brief(own, key) for key in shown),
        ]
        for who, own in scorers.items()
    ]
    caption = f"{title}. Values are given with their 95% CI."
    estimates = [own[key] for own in scorers.values() for key in shown]
    if why := {estimate["undefined"] for estimate in estimates if estimate["value"] is None}:
        caption += f" A dash stands where a value is undefined: {'; '.join(sorted(why))}."
    if any(who.endswith(REVERSED) for who in scorers):
        caption += (
            " “Reversed” marks a score that had an AUC below 0.5, so that its lower values were "
            "taken as positive. That is the harder comparison for the model."
        )
    header = ["Model or reader", counted, *(TITLES[key] for key in shown)]
    return Table(name, caption, header, rows)


def _brief(metrics: Mapping[str, Any], key: str) -> str:
    """Write a metric without the reason for what it lacks, which would widen its column."""
    estimate = {name: part for name, part in metrics[key].items() if name != "undefined"}
    return "–" if estimate["value"] is None else metric({key: estimate}, key)


def pairs_table(pairs: Tests, name: str = "pairs", title: str = "Differences in AUC") -> Table:
    """Tabulate each pair's AUCs, their difference, and the one p-value to publish."""
    rows = [
        [
            *map(scorer, _names(pair)),
            *(number(pair[f"auc_{side}"]) for side in "ab"),
            difference(pair),
            p_value(pair.get("p_holm")),
        ]
        for pair in pairs
    ]
    caption = f"{title}. Each pair is compared on the cases that both scored. "
    if (tested := sum(pair["p"] is not None for pair in pairs)) > 1:
        caption += (
            "These are the p-values to publish: DeLong's paired test, adjusted by Holm's method "
            f"for the {tested} comparisons in this table. The intervals are not adjusted."
        )
    else:
        caption += "This is the p-value to publish: DeLong's paired test."
    caption += "".join(
        text for how, text in RANKED.items() if any(p.get("ranked") == how for p in pairs)
    )
    header = ["A", "B", "AUC of A", "AUC of B", "A − B (95% CI)", "p"]
    return Table(name, caption, header, rows, text_columns=2)


def difference(pair: Mapping[str, Any]) -> str:
    """Write a pair's difference so that it is that of the two rounded AUCs beside it."""
    if pair["auc_difference"] is None:
        return with_interval(pair, "auc_difference")
    return with_interval({**pair, "value": round(pair["auc_a"], 3) - round(pair["auc_b"], 3)})


def further_comparisons(scorers: Scorers, pairs: Tests) -> Section | None:
    """Make the supplement's section on the other metrics of the scorers, and the other tests."""
    called = {who: own for who, own in scorers.items() if own["accuracy"]["value"] is not None}
    title = "Further metrics of each model or reader"
    tables = [scorers_table(called, "scorers_further", title, FURTHER)] if len(called) > 1 else []
    caption = "Other tests of the same pairs. The p-values to publish are those in the main text."
    tests = {"p": "p, DeLong, not adjusted"} if len(pairs) > 1 else {}
    if any("p_wilcoxon" in pair for pair in pairs):
        tests |= ACROSS_FOLDS
        caption += (
            " The corrected t-test and Wilcoxon's signed-rank test compare the AUCs fold by fold, "
            "and are adjusted by Holm's method."
        )
    columns = {title: [p_value(pair.get(key)) for pair in pairs] for key, title in tests.items()}
    if any(pair["kappa"] is not None for pair in pairs):
        columns["Kappa"] = [number(pair["kappa"]).replace("undefined", "–") for pair in pairs]
        caption += " Cohen's kappa is the agreement on which cases are classified as positive."
    if columns:
        by_pair = zip(pairs, *columns.values(), strict=True)
        rows = [[*map(scorer, _names(pair)), *cells] for pair, *cells in by_pair]
        tables.append(Table("other_tests", caption, ["A", "B", *columns], rows, 2))
    return Section("Further comparisons", tables=tables, folded=True) if tables else None


def _names(pair: Mapping[str, Any]) -> tuple[str, str]:
    return pair["a"], pair["b"] + (REVERSED if pair.get("reversed") else "")


def verdicts(pairs: Tests, cases: int, about: str | None = None) -> list[str]:
    """Say whether A beats B, for each pair, or for those that have the scorer `about`."""
    sentences = []
    for pair in pairs:
        if about in (None, *_names(pair)):
            sentences.append(_verdict(pair, adjusted=len(pairs) > 1))
            if pair["cases"] < cases:
                sentences[-1] += f" This is on the {pair['cases']:,} cases that both scored."
    return sentences


def _verdict(pair: Mapping[str, Any], *, adjusted: bool) -> str:
    a, b = map(in_sentence, _names(pair))
    a = sentence_case(a) if pair["a"] in PHRASES else a
    if pair["p"] is None:
        return f"{a} cannot be compared with {b}: {pair['undefined']}."
    areas = f"{number(pair['auc_a'])} against {number(pair['auc_b'])}"
    numbers = f"({areas}; {'adjusted ' if adjusted else ''}{p_equals(pair['p_holm'])})"
    if pair["p_holm"] >= ALPHA:
        return f"{a} did not differ significantly in AUC from {b} {numbers}."
    lower, higher = sorted((pair["auc_a"], pair["auc_b"]))
    if lower < 0.5 and higher - (1 - lower) < (pair["high"] - pair["low"]) / 2:
        return (
            f"{a} differed in AUC from {b} {numbers}. But an AUC of {number(lower)} becomes "
            f"{number(1 - lower)} when its scores are reversed, so this does not show which "
            "separates the classes better."
        )
    direction = "higher" if pair["auc_difference"] > 0 else "lower"
    sentence = f"{a} had a {direction} AUC than {b} {numbers}."
    if (pair.get("p_corrected_t_holm") or 0) >= ALPHA:
        sentence += " The difference varied between the folds, so training again may not repeat it."
    return sentence
