"""Reads a state, a feed or net changes on a Spark cluster. It needs the extra `prodelta[spark]`."""

from prodelta.spark._shuffle import read
from prodelta.spark._source import ProdeltaDataSource

__all__ = ["ProdeltaDataSource", "read"]
