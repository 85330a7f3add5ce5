import pyarrow as pa
import pytest
from pyarrow import parquet

from rxtrading import InputError, read_orders
from tests.support import collect


def test_parquet_is_refused_where_text_is_needed(tmp_path):
    parquet.write_table(pa.table({"a": [1]}), tmp_path / "orders.log")
    with pytest.raises(InputError, match=r"orders\.log is a Parquet file, not text"):
        collect(read_orders(tmp_path / "orders.log"))
