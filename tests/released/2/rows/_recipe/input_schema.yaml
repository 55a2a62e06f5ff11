context:
  id: {type: int64}
  name: {type: string, required: false}
  box: {type: float32, shape: [2, 2], required: false}
sequence:
  items: {type: int64}
  words: {type: bytes, shape: [null]}
