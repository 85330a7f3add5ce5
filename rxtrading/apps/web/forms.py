"""The models of requests and responses, from which the OpenAPI description is made."""

from typing import Annotated, Any, Literal

from fastapi import UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from rxtrading.apps.web.limits import MAX_LOGS, PREVIEW_ROWS


def _pairs(columns: list[str]) -> list[str]:
    if not all("=" in column for column in columns):
        raise ValueError("write each as in symbol=Ticker")
    return columns


_Name = Annotated[str, Field(max_length=256)]
_Columns = Annotated[list[_Name], AfterValidator(_pairs)]
_Level = Literal["sector", "industry-group", "industry", "sub-industry"]


class _Form(BaseModel):
    """A request. Each field means the same as the command line's option of that name."""

    model_config = ConfigDict(extra="forbid")


class _RunForm(_Form):
    format: Literal["json", "csv", "preview"] = Field(
        "json", description=f"preview is JSON with the first {PREVIEW_ROWS} rows, and all as CSV"
    )


class _TableForm(_Form):
    file: UploadFile = Field(description="CSV, compressed CSV, Excel, JSON lines or Parquet")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="How to read dates such as 03/04/2021"
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark")
    encoding: _Name | None = Field(None, description="Such as cp1252. The default is UTF-8")
    sheet: _Name | None = Field(None, description="Of a workbook that has several tables")
    column: _Columns = Field([], description="FIELD=NAME, for a column with an unusual name")
    symbol_name: _Name | None = Field(None, description="For a file with no symbol column")


class _MarketForm(_TableForm):
    read_as: Literal["ticks", "bars", "quotes"] | None = Field(
        None, description="The default is what the header shows"
    )
    layout: _Name | None = Field(None, description="One of those that /api/rules lists")
    columns: _Name | None = Field(None, description="A file's fields, if it has no header")
    timezone: _Name | None = Field(None, description="Of times that have none, and of the result")
    epoch_unit: Literal["s", "ms", "us", "ns"] | None = Field(
        None, description="The unit of numeric times"
    )
    bar_width: _Name | None = Field(None, description="The default is what the stamps show")
    label: Literal["start", "end"] | None = Field(None, description="What a bar's stamp is")
    adjusted: bool | None = Field(
        None, description="Scale bars by their adjusted close. Without it, a split is refused"
    )
    keep: _Name | None = Field(None, description="Further columns, with commas between")
    ignore: _Name | None = Field(None, description="Columns to pass over, whatever they seem")
    symbol_from_file: bool = Field(False, description="The file's name is its symbol")
    merge: bool = Field(False, description="Put the rows in time order first")
    skip_bad_rows: bool = Field(False, description="Count unreadable rows and go on")


class _MapForm(_Form):
    map_encoding: _Name | None = Field(None, description="The default is that of the file")
    map_sheet: _Name | None = Field(None, description="Of a workbook that has several tables")
    map_column: _Columns = Field([], description="FIELD=NAME, for symbol, code or a level")


class _RulesForm(_RunForm, _TableForm):
    rules: list[int] | None = Field(
        None, description="The rules to apply, repeated or with commas. The default is all"
    )

    @field_validator("rules", mode="before")
    @classmethod
    def _with_commas(cls, rules: Any) -> Any:
        return rules and [number for text in rules for number in str(text).split(",")]


class DividendsForm(_RulesForm):
    emit: Literal["findings", "cleaned"] = Field(
        "findings", description="cleaned gives the records that rules 1 and 3 leave"
    )


class EarningsForm(_RulesForm, _MapForm):
    map: UploadFile | None = Field(None, description="A GICS map, to compare within industries")
    level: _Level | None = Field(
        None, description="What counts as the industry. The default is the map's finest level"
    )


class PatternForm(_RunForm, _MarketForm):
    pattern: UploadFile | str = Field(description="A pattern in TOML, as text or as a file")
    flush: bool | None = Field(None, description="false leaves the last bars open")


class SectorsForm(_RunForm, _MapForm):
    file: list[UploadFile] = Field(description="FIX logs, oldest first", max_length=MAX_LOGS)
    map: UploadFile = Field(description="A GICS map")
    renames: UploadFile | None = Field(None, description="A table of date,old,new")
    baseline: UploadFile | None = Field(
        None, description="Earlier days, from rxtrading sectors. What the run adds is not kept"
    )
    level: _Level | None = Field(None, description="The default is the map's broadest")
    hours: _Name = "09:30-16:00"
    timezone: _Name = "America/New_York"
    slice: _Name = "1min"
    days: int = Field(30, description="Of history to use")
    min_days: int = Field(10, description="Of history, before any alert")
    deviations: float = Field(2, description="Above the mean")
    check: bool = Field(False, description="Leave out messages with a wrong length or checksum")
    emit: Literal["alerts", "slices"] = "alerts"


class InspectForm(_MarketForm):
    task: Literal["dividends", "earnings", "pattern", "sectors", "map"] = Field(
        description="What the file is meant for"
    )


class Column(BaseModel):
    name: str = Field(description="The field")
    column: str | None = Field(description="The column that would be read for it")
    required: bool
    may_be_none: bool = Field(description="Whether FIELD= can say that the file has none")


class Inspection(BaseModel):
    seems: str | None = Field(description="What the file seems to hold")
    layout: str | None
    symbol: str | None = Field(None, description="That of every row, if no column gives it")
    problem: str | None = Field(description="Why the task could not use it")
    sheets: list[str] = Field(description="Their titles, if the file is a workbook")
    header: list[str]
    rows: list[list[str]] = Field(description="The first few, as text")
    fields: list[Column]


class Rule(BaseModel):
    number: int
    description: str


class RuleList(BaseModel):
    dividends: list[Rule]
    earnings: list[Rule]
    max_upload_bytes: int
    layouts: list[str]
    indicators: list[dict[str, str]] = Field(description="What a pattern may use")


class Result(BaseModel):
    columns: list[str]
    rows: list[dict[str, str | float | bool | None]]
    total: int = Field(description="How many rows the run gave")
    counts: dict[str, int] = Field(description="What was read and found, by kind")
    dropped: dict[str, int] = Field(description="What was left out, by reason")
    left_open: dict[str, int] = Field(description="What had not closed at the end, by kind")
    warnings: list[str]
    csv: str | None = Field(None, description="Every row. Only in a preview")


class Refusal(BaseModel):
    detail: str = Field(description="What was wrong, and where")
