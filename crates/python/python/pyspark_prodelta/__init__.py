"""Spark imports every module called `pyspark_*`, and registers the `DefaultSource` of each."""

from importlib.util import find_spec

# A failed import would keep Spark from registering any other package's source.
if find_spec("pyarrow"):
    from prodelta.spark import ProdeltaDataSource as DefaultSource

    __all__ = ["DefaultSource"]
