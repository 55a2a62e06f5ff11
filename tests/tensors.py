"""TensorFlow's batches as plain values."""

import tensorflow as tf


def plain(dataset):
    return [
        [tensor.numpy().tolist() for tensor in tf.nest.flatten(batch, expand_composites=True)]
        for batch in dataset
    ]
