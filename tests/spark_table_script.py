"""Run by Spark's own Python: prints the rows of a Delta table as a line of JSON."""

import json
import sys

from pyspark.sql import SparkSession

spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.driver.extraClassPath", f"{sys.prefix}/delta/*")
    .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
    .config("spark.databricks.delta.snapshotPartitions", "1")
    .getOrCreate()
)
rows = [
    row.asDict() for row in spark.read.format("delta").load(sys.argv[1]).orderBy("id").collect()
]
print(json.dumps(rows, default=lambda v: v.hex() if isinstance(v, bytearray) else str(v)))
spark.stop()
