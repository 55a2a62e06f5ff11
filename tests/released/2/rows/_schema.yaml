# The schema that seqbeam applied.
context:
  id: {type: int64}
sequence:
  words: {type: int64, shape: [null]}
  bucket: {type: int64}
  items: {type: float32}
aligned:
  - [items, bucket]
