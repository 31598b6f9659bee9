"""Remake the named test tables and their answers, or all of them."""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from interop.spark_session import spark_session
from testdata.portability import check_portable
from testdata.recipes import (
    checkpoints,
    data_types,
    delta_rs,
    row_changes,
    schema_changes,
    shredded_variant,
    writer_features,
)
from testdata.spark_table import SparkTable
from testdata.table_files import TableFiles

SPARK_RECIPES: dict[str, Callable[[SparkTable], None]] = {
    recipe.__name__: recipe
    for module in (data_types, row_changes, schema_changes, checkpoints, writer_features)
    for recipe in module.RECIPES
}
OTHER_RECIPES: dict[str, Callable[[TableFiles], None]] = {
    recipe.__name__: recipe for module in (delta_rs, shredded_variant) for recipe in module.RECIPES
}


def main() -> None:
    known = [*SPARK_RECIPES, *OTHER_RECIPES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no recipe for {', '.join(unknown)}; choose from {', '.join(known)}")

    with ExitStack() as stack:
        spark = None
        for name in names:
            print(name, flush=True)
            with staged(name) as files:
                if name in OTHER_RECIPES:
                    OTHER_RECIPES[name](files)
                else:
                    spark = spark or stack.enter_context(spark_session())
                    SPARK_RECIPES[name](SparkTable(spark, files))


@contextmanager
def staged(name: str) -> Iterator[TableFiles]:
    """Build in a scratch directory, so that a failed recipe leaves the old table in place."""
    with tempfile.TemporaryDirectory() as scratch:
        files = TableFiles(table=Path(scratch, "tables"), answers=Path(scratch, "answers"))
        files.answers.mkdir()
        yield files

        for hadoop_checksum in list(files.table.rglob(".*.crc")):
            hadoop_checksum.unlink()
        check_portable(files.table)
        for built in (files.table, files.answers):
            target = Path(__file__).parent / built.name / name
            if target.exists():
                shutil.rmtree(target)
            shutil.copytree(built, target)


if __name__ == "__main__":
    main()
