import math
import warnings

import pytest
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from seqbeam import load_schema, parse_records
from seqbeam.schemas.errors import SchemaError
from seqbeam.schemas.formats import schema_from_bytes
from seqbeam.schemas.model import Feature
from seqbeam.schemas.tfmd.messages import schema_from_tfmd
from tests.records import record

ALWAYS = "presence { min_fraction: 1 min_count: 1 }"
ONE = f"{ALWAYS} shape {{}}"
FLOAT_MAX = 3.4028234663852886e38


def read(text):
    return schema_from_bytes(text.encode(), "s.pbtxt")


def feature(body, name="a"):
    return f'feature {{ name: "{name}" {body} }}\n'


def lists(*features):
    return feature(f"type: STRUCT struct_domain {{ {' '.join(features)} }}", "##SEQUENCE##")


def tensors(*bodies, group=""):
    entries = [
        f'tensor_representation {{ key: "t{n}" value {{ {it} }} }}' for n, it in enumerate(bodies)
    ]
    return f'tensor_representation_group {{ key: "{group}" value {{ {" ".join(entries)} }} }}\n'


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (ONE, {}),
        (f"{ALWAYS} shape {{ dim {{ size: 2 }} dim {{ size: 3 }} }}", {"shape": [2, 3]}),
        ("shape { dim { size: 1 } }", {"shape": [1], "required": False}),
        ("shape { dim { size: -1 } dim { size: 4 } }", {"shape": [None, 4]}),
        (f"{ALWAYS} value_count {{ min: 1 max: 1 }}", {}),
        ("value_count { min: 1 max: 1 }", {"required": False}),
        ("", {"shape": [None]}),
        ("value_count { max: 5 }", {"shape": [None], "max_count": 5}),
        (
            "value_count { min: 2 max: 2 }",
            {"shape": [None], "min_count": 2, "max_count": 2, "required": False},
        ),
        (f"{ALWAYS} value_count {{ min: 1 }}", {"shape": [None], "min_count": 1}),
        (f"{ONE} int_domain {{ min: 0 max: 9 is_categorical: true }}", {"min": 0, "max": 9}),
        (f"{ONE} bool_domain {{}}", {"type": "bool"}),
        (f'{ONE} lifecycle_stage: PRODUCTION annotation {{ comment: "hello" }}', {}),
    ],
)
def test_shape_counts_and_presence_carry_over(body, expected):
    schema, notes = read(feature(f"type: INT {body}"))
    assert (schema.context, notes) == ({"a": Feature(**{"type": "int64"} | expected)}, [])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("type: BYTES", {"type": "bytes"}),
        (
            'type: BYTES string_domain { value: ["NO", "é"] }',
            {"type": "string", "values": ["NO", "é"]},
        ),
        ('type: BYTES domain: "colours"', {"type": "string", "values": ["red"]}),
        ('type: INT domain: "digits"', {"type": "int64", "max": 9}),
        (
            "type: FLOAT float_domain { max: 0.1 disallow_nan: true }",
            {"type": "float32", "max": 0.1},
        ),
        ("type: FLOAT float_domain { disallow_nan: true }", {"type": "float32", "min": -math.inf}),
        (
            "type: FLOAT float_domain { min: 0 disallow_inf: true disallow_nan: true }",
            {"type": "float32", "min": 0, "max": FLOAT_MAX},
        ),
    ],
)
def test_domains_carry_over(body, expected):
    shared = 'string_domain { name: "colours" value: "red" } int_domain { name: "digits" max: 9 }'
    schema, notes = read(feature(f"{body} {ONE}") + shared)
    assert (schema.context, notes) == ({"a": Feature(**expected)}, [])


def test_the_sequence_struct_holds_the_feature_lists():
    counts = "value_counts { value_count { min: 1 max: 50 } value_count { min: 1 max: 1 } }"
    schema, notes = read(
        lists(feature(f"type: INT {ALWAYS} {counts}"), feature("type: FLOAT", "b"))
    )
    assert (schema.context, notes) == ({}, [])
    assert schema.sequence == {
        "a": Feature(type="int64", min_steps=1, max_steps=50),
        "b": Feature(type="float32", shape=(None,)),
    }


def test_tensor_representations_give_shapes_and_defaults():
    schema, notes = read(
        feature("type: FLOAT")
        + feature("type: INT value_count { min: 5 max: 13 }", "boxes")
        + lists(feature("type: INT", "c"))
        + tensors(
            'dense_tensor { column_name: "a" shape { dim { size: 2 } } '
            "default_value { float_value: 0.1 } }",
            'ragged_tensor { feature_path { step: "boxes" } partition { uniform_row_length: 4 } }',
            'ragged_tensor { feature_path { step: ["##SEQUENCE##", "c"] } '
            "partition { uniform_row_length: 2 } }",
        )
    )
    assert notes == []
    assert [column.feature for column in schema.columns] == [
        Feature(type="float32", shape=(2,), default=0.1),
        Feature(type="int64", shape=(None, 4), min_count=2, max_count=3, required=False),
        Feature(type="int64", shape=(None, 2)),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (feature("type: INT presence { min_fraction: 0.9 }"), "`presence.min_fraction`"),
        (feature("type: INT presence { min_count: 1 }"), "`presence.min_count`"),
        (feature(f"type: INT {ALWAYS}"), "`presence` is not checked"),
        (feature("type: INT unique_constraints { max: 5 }"), "`unique_constraints`"),
        (feature("type: INT drift_comparator {}"), "`drift_comparator`"),
        (feature('type: INT not_in_environment: "SERVING"'), "`not_in_environment`"),
        (feature("type: BYTES image_domain {}"), "`image_domain`"),
        (feature("type: BYTES int_domain { min: 1 }"), "`int_domain.min`"),
        (feature("type: FLOAT float_domain { min: 1 }"), "also reject NaN"),
        (feature("type: FLOAT float_domain { embedding_dim: 8 }"), "`float_domain.embedding_dim`"),
        (
            feature(
                'type: BYTES string_domain { value: "x" } '
                "distribution_constraints { min_domain_mass: 0.9 }"
            ),
            "vocabulary",
        ),
        (feature("type: INT shape { dim { size: 2 } dim { size: -1 } }"), "`shape`"),
        (feature("type: INT value_counts { value_count {} value_count {} }"), "`value_counts`"),
        (feature("type: INT deprecated: true"), "deprecated"),
        (feature("type: STRUCT"), "no INT, FLOAT or BYTES"),
        (lists(feature("type: INT value_count { max: 3 }")), "each step"),
        (
            lists(feature("type: INT shape { dim { size: 2 } dim {size: 1} dim {size: 1} }")),
            "one step",
        ),
        (feature("type: INT") + lists(feature("type: INT")), "its column is 'a_2'"),
        (feature("type: INT") + tensors('sparse_tensor { value_column_name: "a" }'), "several"),
        (
            feature(f"type: INT {ONE}")
            + tensors('dense_tensor { column_name: "a" shape { dim { size: 2 } } }'),
            "another shape",
        ),
        (tensors('varlen_sparse_tensor { column_name: "a" }'), "only a tensor representation"),
    ],
)
def test_a_rule_that_is_lost_is_reported_with_its_feature(text, words):
    _, [note] = read(feature("type: INT", "other") + text)
    assert words in note
    assert "'a'" in note


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("dataset_constraints { min_examples_count: 5 }", "dataset_constraints"),
        ('sparse_feature { name: "s" }', "sparse_feature"),
        (tensors(group="serving"), "tensor_representation_group"),
        ("generate_legacy_feature_spec: true", "generate_legacy_feature_spec"),
    ],
)
def test_a_rule_of_the_whole_data_set_is_reported(text, field):
    assert read(feature("type: INT") + text)[1] == [f"Not carried over: `{field}`"]


def test_a_field_of_a_newer_tfmd_is_reported():
    message = schema_pb2.Schema(feature=[{"name": "a", "type": "INT"}])
    _, [note] = schema_from_bytes(message.SerializeToString() + b"\xf8\x07\x01", "s.pb")
    assert "does not know" in note


def test_python_callers_get_one_warning_for_a_rule_and_keep_their_message():
    text = "".join(feature(f"type: INT {ONE} drift_comparator {{}}", name) for name in "ab")
    message = text_format.Parse(text, schema_pb2.Schema())
    with pytest.warns(UserWarning) as caught:
        assert list(schema_from_tfmd(message).context) == ["a", "b"]
    assert [str(it.message) for it in caught] == [
        "`drift_comparator` is not carried over: 'a', 'b'"
    ]
    assert message == text_format.Parse(text, schema_pb2.Schema())


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(line_end):
    text = '#\nfeature {\n  name: "a"\n  type: INT\n}\ngenerate_legacy_feature_spec: false\n'
    assert read("\ufeff" + text.replace("\n", line_end)) == read(feature("type: INT"))


@pytest.mark.parametrize(
    ("text", "start", "words"),
    [
        ("\n" + feature("type: INT presense {}"), "s.pbtxt:2: ", "Did you mean 'presence'?"),
        ("feature {\n type: INTEGER }", "s.pbtxt:2: ", "INTEGER"),
        ("feature { type: INT", "s.pbtxt:1: ", "braces"),
        (feature("type: INT") * 2, "s.pbtxt: context.a: ", "declared twice"),
        (feature('type: BYTES domain: "gone"'), "s.pbtxt: context.a: ", "'gone' is not defined"),
        (feature("type: INT int_domain { min: 2 max: 1 }"), "s.pbtxt: context.a.min: ", "Swap"),
        (
            feature('type: FLOAT annotation { comment: "seqbeam: {type: int8}" }'),
            "s.pbtxt: context.a: ",
            "not stored as FLOAT",
        ),
        (
            feature('type: INT annotation { comment: "seqbeam: [" }'),
            "s.pbtxt: context.a: ",
            "expected settings",
        ),
        (
            feature('type: INT annotation { comment: "seqbeam: {type: [a]}" }'),
            "s.pbtxt: context.a.type: ",
            "a word",
        ),
        pytest.param("feature { struct_domain {" * 2000, "s.pbtxt", "deep", id="deep"),
    ],
)
def test_a_faulty_file_is_refused_with_the_place_and_the_cause(text, start, words):
    with pytest.raises(SchemaError) as caught:
        read(text)
    assert str(caught.value).startswith(start)
    assert words in str(caught.value)


def test_a_shared_domain_cannot_blow_a_small_file_up():
    message = schema_pb2.Schema(
        string_domain=[{"name": "words", "value": list(map(str, range(10_000)))}],
        feature=[{"name": f"f{n}", "type": "BYTES", "domain": "words"} for n in range(101)],
    )
    with pytest.raises(SchemaError, match="more than 1,000,000 values"):
        schema_from_tfmd(message)


def inferred(*features):
    """The struct as TFDV writes it."""
    return lists(*features).replace("STRUCT", f"STRUCT {ALWAYS} value_count {{ min: 1 max: 1 }}")


def test_the_shape_of_a_feature_list_counts_its_steps_first():
    body = f"type: INT {ALWAYS} shape {{ dim {{ size: 4 }} dim {{ size: 2 }} }}"
    schema, notes = read(inferred(feature(body)))
    assert schema.sequence == {"a": Feature(type="int64", shape=[2], min_steps=4, max_steps=4)}
    assert notes == []


@pytest.mark.parametrize(
    ("counts", "step"), [("min: 1 max: 1", [None]), ("min: 1", [[]]), ("min: 2 max: 2", [[]])]
)
def test_tfdv_allows_an_unset_step_and_an_export_does_not(counts, step):
    levels = f"value_count {{ min: 1 }} value_count {{ {counts} }}"
    body = f"type: INT {ALWAYS} value_counts {{ {levels} }}"
    unset = [record(None, {"a": [None]})]
    schema, [note] = read(inferred(feature(body)))
    assert "a step may be unset" in note
    assert parse_records(unset, schema).batch["a"].to_pylist() == [step]
    (reject,) = parse_records(unset, read(lists(feature(body)))[0]).rejects
    assert reject.reason == "shape"


ENVIRONMENTS = (
    'default_environment: ["TRAINING", "SERVING"]'
    + feature("type: INT", "id")
    + feature('type: INT not_in_environment: "SERVING"', "label")
    + feature('type: INT in_environment: "DEBUG"', "trace")
    + lists(
        feature("type: INT", "item"), feature('type: INT not_in_environment: "SERVING"', "next")
    )
    + tensors('varlen_sparse_tensor { column_name: "label" }')
)


@pytest.mark.parametrize(
    ("environment", "names"),
    [
        ("TRAINING", ["id", "label", "trace", "item", "next"]),
        ("SERVING", ["id", "trace", "item"]),
        ("DEBUG", ["trace"]),
    ],
)
def test_an_environment_keeps_its_own_features(tmp_path, environment, names):
    (tmp_path / "s.pbtxt").write_text(ENVIRONMENTS)
    with warnings.catch_warnings(action="error", category=UserWarning):
        schema = load_schema(tmp_path / "s.pbtxt", environment=environment)
    assert [column.name for column in schema.columns] == names


def test_with_no_environment_every_feature_is_read_and_the_flag_is_named():
    schema, notes = read(ENVIRONMENTS)
    assert len(schema.columns) == 5
    assert all("--environment" in note for note in notes) and notes


@pytest.mark.parametrize(
    ("text", "path", "says"),
    [
        (ENVIRONMENTS, "s.pbtxt", "Did you mean 'SERVING'"),
        (feature("type: INT"), "s.pbtxt", "It has none"),
        ("context: {a: {type: int64}}", "s.yaml", "only a TFMD schema"),
    ],
    ids=["misspelt", "none", "yaml"],
)
def test_an_unknown_environment_is_refused(text, path, says):
    with pytest.raises(SchemaError, match=says):
        schema_from_bytes(text.encode(), path, "serving")
