"""Each patient's risk, over time, of episodes of care, from a stream of insurance claims.

Each offline command is a function here. It is imported when first used, so that the command line
starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from claimcast.errors import ClaimcastError

if TYPE_CHECKING:
    from claimcast.api.backtest import backtest
    from claimcast.api.call_lists import call_list
    from claimcast.api.codes import similar_codes
    from claimcast.api.data import check, episodes, simulate
    from claimcast.api.export import export
    from claimcast.api.factors import risk_factors
    from claimcast.api.forecasting import curves, predict
    from claimcast.api.importing import import_data
    from claimcast.api.labs import backtest_labs, trajectories
    from claimcast.api.modelling import recalibrate, train
    from claimcast.api.replay import replay
    from claimcast.client import Producer, Subscriber
    from claimcast.models.folder import load_model

__all__ = [
    "ClaimcastError",
    "Producer",
    "Subscriber",
    "backtest",
    "backtest_labs",
    "call_list",
    "check",
    "curves",
    "episodes",
    "export",
    "import_data",
    "load_model",
    "predict",
    "recalibrate",
    "replay",
    "risk_factors",
    "similar_codes",
    "simulate",
    "train",
    "trajectories",
]

_HOMES = {
    "api.backtest": ("backtest",),
    "api.call_lists": ("call_list",),
    "api.codes": ("similar_codes",),
    "api.data": ("check", "episodes", "simulate"),
    "api.export": ("export",),
    "api.factors": ("risk_factors",),
    "api.forecasting": ("curves", "predict"),
    "api.importing": ("import_data",),
    "api.labs": ("backtest_labs", "trajectories"),
    "api.modelling": ("recalibrate", "train"),
    "api.replay": ("replay",),
    "client": ("Producer", "Subscriber"),
    "models.folder": ("load_model",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"claimcast.{module}"), name)
    raise AttributeError(f"module 'claimcast' has no attribute {name!r}")
