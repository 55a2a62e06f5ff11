operations:
  - filter:      {column: items, min_steps: 1}
  - vocabulary:  {column: words, top_k: 5}
  - bucketize:   {column: items, as: bucket, buckets: 3}
  - standardize: {column: items}
  - select:      [id, words, bucket, items]
split: {by: id, shares: {train: 70, eval: 30}}
