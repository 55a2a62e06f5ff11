context:
  country: {type: string}
  user_id: {type: int64}
sequence:
  item_id: {type: int64}
  price:   {type: float32, min: 0}
  time:    {type: timestamp, unit: ms}
aligned:
  - [item_id, price, time]
