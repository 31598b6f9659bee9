"""Where a recipe puts its table and its answers."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


@dataclass(frozen=True)
class TableFiles:
    table: Path
    answers: Path

    @property
    def log(self) -> Path:
        return self.table / "_delta_log"

    def latest_version(self) -> int:
        return max(int(commit.stem) for commit in self.log.glob("[0-9]" * 20 + ".json"))

    def save_answer(self, name: str, rows: pa.Table) -> None:
        """Write in the plainest Parquet, so that an answer tests nothing by itself."""
        pq.write_table(
            rows.combine_chunks(),
            self.answers / f"{name}.parquet",
            coerce_timestamps="us",
            store_schema=False,
            use_dictionary=False,
            write_statistics=False,
        )
