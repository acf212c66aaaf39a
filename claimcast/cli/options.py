"""Arguments and options that several commands share."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer


def _parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise typer.BadParameter("write the date as YYYY-MM-DD, such as 2024-12-31") from None


def date_option(help_text: str) -> Any:
    return typer.Option(parser=_parse_date, metavar="YYYY-MM-DD", help=help_text)


def split_names(names: str | None) -> list[str] | None:
    return [name.strip().lower() for name in names.split(",") if name.strip()] if names else None


Data = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A folder of tables, or any source that `import` reads."),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Episodes and settings in TOML. Default: DATA/claimcast.toml, if any."
    ),
]
ModelFolder = Annotated[Path, typer.Option(metavar="FOLDER", help="A folder made by `train`.")]
EpisodeNames = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="Episodes to model. Default: all with enough events."),
]
Until = Annotated[
    date | None,
    date_option("Use only what was received by this day. Default: the end of the data."),
]
AsOf = Annotated[
    date | None, date_option("Use only what was received by this day. Default: the data's end.")
]
DaskAddress = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler whose workers are to share the work."),
]
