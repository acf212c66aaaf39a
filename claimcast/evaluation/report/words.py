"""Figures and names as the reader sees them."""

import math

from claimcast.evaluation.resampling import Estimate
from claimcast.schemas.alerts import Rule
from claimcast.schemas.definitions import Episode

MISSING = "n/a"

RIVALS = {
    "population": "Population curve",
    "age_sex_use": "Age, sex and prior use",
    "embedding_cox": "Embedding mean + Cox",
    "coxnet": "Coxnet",
    "lightgbm": "LightGBM",
}
CHECKS = {
    "lag_ignored": "Claim lag ignored",
    "no_embeddings": "Embeddings removed",
    "blackout": "30-day blackout",
}


def title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def number(value: float, form: str = ".2f") -> str:
    # "z" keeps a small negative figure from reading as "-0.0".
    return format(value, form.replace(".", "z.")) if math.isfinite(value) else MISSING


def percent(share: float) -> str:
    """Whole percents, with more digits only where they would round to little or nothing."""
    size = abs(share)
    return number(share, ".0%" if size >= 0.1 or not size else ".1%" if size >= 0.001 else ".2%")


def interval(estimate: Estimate, form: str = ".2f") -> str:
    return f"{number(estimate.low, form)} to {number(estimate.high, form)}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listed(items: list[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)


def definition(episode: Episode) -> str:
    if episode.stay:
        text = "an unplanned hospital stay" if episode.stay == "unplanned" else "a hospital stay"
        text += " with certain codes" if episode.is_narrowed_by_codes else ""
    elif episode.any_of:
        text = f"any of {', '.join(episode.any_of)}"
    else:
        text = "a claim with a trigger code" if episode.triggers else "a row of the episodes table"
    if episode.after:
        text += f", within {episode.within_days} days after the last {episode.after}"
    text += ", the first only" if episode.once else ""
    return (text + (", among those eligible" if episode.eligible else "")).replace("_", " ")


def condition(rule: Rule) -> str:
    level = f"tier {rule.tier}" if rule.threshold is None else f"risk {rule.threshold * 100:g}%"
    among = f", filtered by {listed(list(rule.where))}" if rule.where else ""
    return f"{title(rule.episode)} within {rule.horizon} days, from {level}{among}"
