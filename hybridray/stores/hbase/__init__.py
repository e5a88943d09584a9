"""HBase, through its Thrift gateway: the metastore, and a store for tiny blobs."""

from hybridray.stores.hbase.blobs import HBaseStore
from hybridray.stores.hbase.metastore import HBaseMetastore

__all__ = ["HBaseMetastore", "HBaseStore"]
