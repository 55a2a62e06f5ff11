"""Answers one request with what train.py saved. It needs TensorFlow, and no seqbeam.

python examples/next_item/serve.py FOLDER SHARD    # The request is the shard's first record.
"""

import sys

import tensorflow as tf

folder, shard = sys.argv[1:]
request = next(iter(tf.data.TFRecordDataset(shard).batch(1)))
model = tf.saved_model.load(f"{folder}/model")
print(model.suggest(request)["item_ids"][0].numpy().tolist())
