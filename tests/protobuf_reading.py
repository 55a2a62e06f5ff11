"""What protobuf makes of any bytes as a SequenceExample: the oracle for mutations and for fuzzing.

The messages are TensorFlow's, with each map as the list of its entries. Protobuf's default runtime
drops an entry that holds an unknown field, where its other runtimes and seqbeam keep it.
"""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from tensorflow.core.example import example_pb2, feature_pb2


def _sequence_example_class():
    pool = descriptor_pool.DescriptorPool()
    for module in (feature_pb2, example_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in file.message_type:
            for entry in message.nested_type:
                entry.options.map_entry = False
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("tensorflow.SequenceExample"))


Entries = _sequence_example_class()


def cell(feature):
    """Its kind and its values. An empty list of any kind is no value."""
    kind = feature.WhichOneof("kind")
    values = list(getattr(feature, kind).value) if kind else []
    return (kind if values else None), values


def features_of(serialized):
    """{(is_sequence, name): cells}, or None if protobuf refuses the bytes."""
    try:
        message = Entries.FromString(serialized)
    except DecodeError:
        return None
    features = {(False, entry.key): [cell(entry.value)] for entry in message.context.feature}
    for entry in message.feature_lists.feature_list:
        features[True, entry.key] = list(map(cell, entry.value.feature))
    return features
