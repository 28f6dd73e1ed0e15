"""The stores that pyarrow reads: Arrow streams and files, and Parquet."""
