operations:                          # In this order.
  - filter:      {column: item_id, min_steps: 3}
  - vocabulary:  {column: item_id, as: item, top_k: 100000, min_count: 5}
  - log1p:       {column: dwell}
  - standardize: {column: dwell}
  - difference:  {column: timestamp, as: gap}
  - next:        {column: item, as: label}
  - last:        {steps: 50}
  - select:      [user_id, item, dwell, gap, label]
split: {by: user_id, shares: {train: 90, eval: 10}}
