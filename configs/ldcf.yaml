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
calibration:
  recall: 0.97
