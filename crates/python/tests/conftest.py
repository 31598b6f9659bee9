import pytest
from support import FIRST_ROWS, orders

import prodelta


@pytest.fixture
def table(tmp_path):
    """A table whose version 0 has `FIRST_ROWS`."""
    table = prodelta.Table(tmp_path / "orders")
    table.write(orders(*FIRST_ROWS))
    return table
