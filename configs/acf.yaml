# Aggregated channel features (Dollár, Appel, Belongie and Perona, 2014), for INRIA.
rounds: [32, 128, 512, 2048]
detector:
  channels:
    shrink: 4
boosting:
  kind: discrete
  depth: 2
