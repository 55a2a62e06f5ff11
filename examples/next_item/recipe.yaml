operations:
  - filter:      {column: item_id, min_steps: 3}
  - vocabulary:  {column: item_id, as: item, min_count: 3}
  - vocabulary:  {column: action}
  - log1p:       {column: dwell}
  - standardize: {column: dwell}
  - next:        {column: item, as: label}
  - last:        {steps: 12}
  - select:      [item, action, dwell, label]
split: {by: user_id, shares: {train: 80, eval: 20}}
