"""What `check` finds, as numbers and as text."""

from dataclasses import dataclass
from datetime import date

import pandas as pd
import polars as pl

from claimcast.formats.reading import Reading
from claimcast.schemas.codes import System, code_id, display
from claimcast.schemas.config import Config
from claimcast.schemas.tables import Tables

_PERCENTILES = (50, 90, 99)
_CODES_SHOWN = 8
_FILES_SHOWN = 40
_DATED_BY = {"patients": "birth_date", "observations": "date"}


@dataclass(frozen=True, eq=False, repr=False)
class DataCheck:
    """All but `refused` describes the rows that could be read. Print it for the report."""

    account: pd.DataFrame  # by file: format, rows, read, merged, skipped, refused
    tables: pd.DataFrame  # by table: rows, patients, first, last, without_patient_row
    extract_end: date | None
    lag_days: dict[int, int]  # by percentile; empty if no claim has a received date
    corrections: dict[str, int]  # replacement and void
    unknown_codes: pd.Series  # uses of each ICD-10-CM code that is in no table, commonest first
    episodes: pd.DataFrame  # by episode: episodes, patients
    notes: list[str]
    refused: pd.DataFrame  # file, line, column, cause, message

    @property
    def ok(self) -> bool:
        return self.refused.empty

    def __repr__(self) -> str:
        sections = [
            account_as_text(self.account),
            _as_text(self.tables),
            "\n".join(self._facts()),
            _as_text(self.episodes),
            "\n".join(self.notes),
            "\n".join([*self.refused["message"], self._verdict()]),
        ]
        return "\n\n".join(section for section in sections if section)

    def _facts(self) -> list[str]:
        lags = ", ".join(f"{share}% within {days}" for share, days in self.lag_days.items())
        common = ", ".join(self.unknown_codes.index[:_CODES_SHOWN])
        return [
            f"Extract end: {self.extract_end or 'none, as no record has a date'}",
            f"Days from service to receipt: {lags or 'not known'}",
            f"Corrections: {self.corrections['replacement']:,} replacements, "
            f"{self.corrections['void']:,} voids",
            f"Unknown ICD-10-CM codes: {len(self.unknown_codes):,}"
            + (f", which are kept. The commonest: {common}" if common else ""),
        ]

    def _verdict(self) -> str:
        count = len(self.refused)
        if not count:
            return "Every row can be read."
        rows = "1 row" if count == 1 else f"{count:,} rows"
        return f"{rows} cannot be read. Other commands refuse this data until that is mended."


def _as_text(frame: pd.DataFrame) -> str:
    def cell(value: object) -> str:
        return f"{value:,}" if isinstance(value, int) else str(value or "-")

    cells = frame.astype(object).map(cell).rename(columns=lambda name: name.replace("_", " "))
    return "" if frame.empty else cells.rename_axis(None).to_string(col_space=10)


def account_as_text(account: pd.DataFrame) -> str:
    """Many files are added up by format."""
    if len(account) > _FILES_SHOWN:
        by_format = account.groupby("format", as_index=False, sort=False)
        files = [f"{count:,} files" for count in by_format.size()["size"]]
        account = by_format.sum().set_axis(files)
    if len(account) > 1:
        total = account.drop(columns="format").sum().to_dict() | {"format": ""}
        account = pd.concat([account, pd.DataFrame(total, index=["total"])])
    return _as_text(account)


def describe_data(
    reading: Reading, tables: Tables, config: Config, end: date | None, episodes: pl.DataFrame
) -> DataCheck:
    claims = tables.claims
    lag = (claims["received_date"] - claims["end_date"]).dt.total_days().drop_nulls()
    counts = episodes.group_by("episode").agg(
        episodes=pl.len(), patients=pl.col("patient_id").n_unique()
    )
    by_episode = counts.to_pandas().set_index("episode")
    return DataCheck(
        account=reading.account().to_pandas().set_index("file"),
        tables=_table_sizes(tables),
        extract_end=end,
        lag_days={
            share: int(days)
            for share in _PERCENTILES
            if (days := lag.quantile(share / 100, "higher")) is not None
        },
        corrections={
            name: int((claims["action"] == name).sum()) for name in ("replacement", "void")
        },
        unknown_codes=_unknown_codes(claims),
        episodes=by_episode.reindex(config.predictable, fill_value=0),
        notes=reading.all_notes()
        + reading.all_warnings()
        + _cautions(tables, end, bool(reading.cautions)),
        refused=reading.refused().to_pandas(),
    )


def _table_sizes(tables: Tables) -> pd.DataFrame:
    is_known = pl.col("patient_id").is_in(tables.patients["patient_id"].implode())
    sizes = {}
    for name, frame in tables:
        day = pl.col(_DATED_BY.get(name, "start_date"))
        sizes[name] = frame.select(
            rows=pl.len(),
            patients=pl.col("patient_id").n_unique(),
            first=day.min(),
            last=day.max(),
            without_patient_row=(~is_known).sum(),
        ).row(0, named=True)
    return pd.DataFrame.from_dict(sizes, orient="index").rename_axis("table")


def _unknown_codes(claims: pl.DataFrame) -> pd.Series:
    texts = claims.filter(icd_version=10)["diagnoses"].explode().drop_nulls()
    uses = texts.value_counts().sort("count", "diagnoses", descending=[True, False])
    unknown = {
        display(code_id(System.ICD10CM, text)): count
        for text, count in uses.iter_rows()
        if not _is_listed(text)
    }
    return pd.Series(unknown, dtype="int64", name="uses")


def _is_listed(icd10: str) -> bool:
    import simple_icd_10_cm  # reads the whole classification, which takes seconds

    return simple_icd_10_cm.is_valid_item(icd10)


def _cautions(tables: Tables, end: date | None, told_of_lag: bool) -> list[str]:
    """What is allowed, but changes what the results mean."""
    claims, has_row = tables.claims, tables.patients["patient_id"]
    counted = {
        "Claims with no received date: {:,}. Each counts as known on its last day of service. Real "
        "claims come weeks later, so a backtest will look better than the stream can be. Add "
        "`received_date`, or set `lag_days` under [training].": (
            0 if told_of_lag else claims["received_date"].null_count()
        ),
        "Patients with records but no patient row: {:,}. They are not scored. `predict` lists them "
        "as awaiting_patient. Letter case matters in an id.": (
            len(tables.patient_ids()) - has_row.n_unique()
        ),
        "Patients whose rows of one day disagree on birth or sex: {:,}. One row is taken.": (
            tables.patients.unique(["patient_id", "received_date", "birth_date", "sex"])
            .filter(pl.struct("patient_id", "received_date").is_duplicated())["patient_id"]
            .n_unique()
        ),
        "Patients born after the extract's end: {:,}. They are not scored. A two-digit year may "
        "have been put in the wrong century.": (
            (tables.patients["birth_date"] > (end or date.max)).sum()
        ),
        "Claims received before their first day of service: {:,}. Each counts from that day.": (
            (claims["received_date"] < claims["start_date"]).sum()
        ),
        "Patients with no coverage span: {:,}. They are not scored.": (
            tables.tracks_coverage
            and has_row.filter(~has_row.is_in(tables.coverage["patient_id"].implode())).n_unique()
        ),
    }
    cautions = [words.format(count) for words, count in counted.items() if count]
    if tables.attributes:
        cautions.append(f"Attributes, which the worklist can show: {', '.join(tables.attributes)}.")
    if not tables.tracks_coverage:
        cautions.append(
            "There is no coverage table: everyone counts as observed from their first record to "
            "the extract's end, so people who left look healthy."
        )
    return cautions
