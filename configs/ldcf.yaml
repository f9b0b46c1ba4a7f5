# Locally decorrelated channel features (Nam, Dollár and Han, 2014), for INRIA.
rounds: [32, 128, 512, 2048]
detector:
  channels:
    shrink: 2
    filters: 4
positives:
  jitter: 1
boosting:
  kind: real
  depth: 3
cascade:
  recall: 0.97
# More varied negatives than the paper's, which lowered the miss rate on held-out training images.
negatives:
  per_round: 7000
  misplaced: 1500
  pool: 20000
  min_height: 70
  vary: true
