import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.testing.util import assert_that, equal_to

import seqbeam
from seqbeam.transforms.storage.local import LocalStorage
from tests.numbered_shards import expected_rows, put_input
from tests.records import record

SCHEMA = seqbeam.Schema(
    context={"id": {"type": "int64", "min": 0}}, sequence={"clicks": {"type": "int64"}}
)


def pipeline():
    return beam.Pipeline("FnApiRunner")


def test_read_parse_and_write_keep_every_record_or_say_why_not(tmp_path):
    put_input(LocalStorage(), str(tmp_path), with_reject=True)
    (tmp_path / "in/c").write_bytes(b"junk")
    graph = pipeline()
    records, unreadable = graph | seqbeam.ReadRecords(tmp_path / "in")
    batches, invalid = records | seqbeam.ParseRecords(SCHEMA, provenance=True)
    batches | beam.Reshuffle() | seqbeam.WriteParquet(tmp_path / "data", SCHEMA)
    (unreadable, invalid) | beam.Flatten() | seqbeam.WriteRejects(tmp_path / "rejects")
    metrics = graph.run().metrics().query(MetricsFilter().with_namespace("seqbeam"))

    table = pq.read_table(tmp_path / "data").sort_by("id")
    assert table.select(["id", "clicks"]).to_pylist() == expected_rows(300)
    assert table.slice(150, 1).select(["_file", "_offset"]).to_pylist() == [
        {"_file": f"{tmp_path}/in/b.tfrecord", "_offset": 0}
    ]
    rejects = pq.read_table(tmp_path / "rejects").sort_by("file").to_pydict()
    assert rejects["reason"] == ["range", "damaged"]
    assert rejects["record"] == [record({"id": -1}, {"clicks": [0]}), b"junk"]
    counters = {counter.key.metric.name: counter.committed for counter in metrics["counters"]}
    assert counters.pop("bytes_read") == sum(f.stat().st_size for f in tmp_path.glob("in/*"))
    assert counters == {
        "records_read": 301,
        "records_parsed": 300,
        "rows_written": 300,
        "rejected_range": 1,
        "rejected_damaged": 1,
    }


def test_validation_after_a_step_of_the_users_rejects_single_rows():
    def lower_ids(batch):
        return batch.set_column(0, "id", pc.subtract(batch["id"], 1))

    with pipeline() as graph:
        serialized = graph | beam.Create([record({"id": n}, {"clicks": [n]}) for n in range(3)])
        changed = (serialized | seqbeam.ParseRecords(SCHEMA)).batches | beam.Map(lower_ids)
        valid, rejects = changed | seqbeam.ValidateBatches(SCHEMA)
        ids = valid | beam.FlatMap(lambda batch: batch["id"].to_pylist())
        assert_that(ids, equal_to([0, 1]), label="valid")
        shown = rejects | beam.Map(
            lambda r: (r.reason, pa.ipc.open_stream(r.record).read_all().to_pylist())
        )
        assert_that(shown, equal_to([("range", [{"id": -1, "clicks": [0]}])]), label="rejects")


def test_no_batches_still_give_a_part_with_the_columns(tmp_path):
    with pipeline() as graph:
        nothing = graph | beam.Create([]).with_output_types(pa.RecordBatch)
        nothing | seqbeam.WriteParquet(tmp_path, SCHEMA)
    assert pq.read_table(tmp_path).column_names == ["id", "clicks"]


def test_wrong_arguments_and_inputs_are_refused_while_the_graph_is_built(tmp_path):
    with pytest.raises(TypeError, match="load_schema"):
        seqbeam.ParseRecords("schema.yaml")
    with pytest.raises(beam.typehints.TypeCheckError):
        pipeline() | beam.Create(["text"]) | seqbeam.ParseRecords(SCHEMA)
    with pytest.raises(seqbeam.UsageError, match="nowhere"):
        pipeline() | seqbeam.ReadRecords(tmp_path / "nowhere")


def test_batches_travel_as_arrow_and_a_slice_takes_only_its_rows():
    coder = seqbeam.RecordBatchCoder()
    assert beam.coders.registry.get_coder(pa.RecordBatch) == coder
    row = pa.record_batch({"x": list(range(100_000))}).slice(5, 1)
    assert coder.decode(coder.encode(row)) == row
    assert len(coder.encode(row)) < 1000


def write(batches, folder):
    with pipeline() as graph:
        graph | beam.Create(batches) | seqbeam.WriteParquet(folder, SCHEMA)


def test_a_rerun_replaces_every_earlier_part_whatever_the_order_of_columns(tmp_path):
    batch = pa.record_batch({"id": [1], "clicks": [[2]]})
    write([batch, batch.select(["clicks", "id"])] * 100, tmp_path)
    assert len(list(tmp_path.iterdir())) > 1
    write([batch], tmp_path)
    assert pq.read_table(tmp_path).num_rows == 1


def test_a_batch_of_other_types_is_not_written(tmp_path):
    with pytest.raises(Exception, match="needs a column 'id' of int64, and the batch has string"):
        write([pa.record_batch({"id": ["x"], "clicks": [[2]]})], tmp_path)


def test_a_table_of_other_types_is_validated_into_the_schemas(tmp_path):
    table = pa.table({"id": pa.array([1, -1], pa.int8()), "clicks": [[2], [3]]})
    with pipeline() as graph:
        valid, _ = graph | beam.Create([table]) | seqbeam.ValidateBatches(SCHEMA)
        valid | seqbeam.WriteParquet(tmp_path, SCHEMA)
    assert pq.read_table(tmp_path).to_pylist() == [{"id": 1, "clicks": [2]}]


ROW = {"id": 1, "clicks": [2]}


def test_tables_and_dicts_are_written_too(tmp_path):
    write([ROW, pa.Table.from_pylist([ROW, ROW]), ROW | {"clicks": []}], tmp_path)
    assert pq.read_table(tmp_path).to_pylist() == [ROW, ROW, ROW, {"id": 1, "clicks": []}]


@pytest.mark.parametrize(
    ("elements", "says"),
    [
        ([ROW | {"id": -1}], "`min` is 0"),
        ([ROW | {"extra": 5}], "the key 'extra'"),
        ([b"serialized"], "found bytes"),
        ([pa.Table.from_pylist([row]) for row in (ROW, ROW | {"x": 1})], "the column 'x'"),
    ],
)
def test_what_cannot_be_written_is_named(tmp_path, elements, says):
    with pytest.raises(Exception, match=says):
        write(elements, tmp_path)


def test_a_rerun_clears_the_temporary_parts_of_a_failed_run(tmp_path):
    batch = pa.RecordBatch.from_pylist([ROW])
    with pytest.raises(Exception, match="needs a column"):
        write([*[batch] * 200, batch.select(["id"])], tmp_path)
    assert list(tmp_path.glob("_*/*.parquet"))
    (tmp_path / "beam-temp-part-0").mkdir()  # As the first release named it.
    pq.write_table(pa.table(batch), tmp_path / "beam-temp-part-0/a.parquet")
    write([batch], tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["part-00000-of-00001.parquet"]


def test_rows_and_rejects_never_replace_each_other(tmp_path):
    def write_rejects(graph):
        reject = seqbeam.Rejected("a", 0, 16, "missing", "id", "", b"")
        graph | "Rejects" >> beam.Create([reject]) | seqbeam.WriteRejects(tmp_path)

    with pipeline() as graph:
        graph | beam.Create([ROW]) | seqbeam.WriteParquet(tmp_path, SCHEMA)
    with pytest.raises(Exception, match="holds rows"), pipeline() as other:
        write_rejects(other)
    with pytest.raises(seqbeam.UsageError, match="two transforms write to"):
        write_rejects(graph)
    assert pq.read_table(tmp_path).to_pylist() == [ROW]
