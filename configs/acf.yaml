# Aggregated channel features (Dollár, Appel, Belongie and Perona, 2014), for INRIA.
rounds: [32, 128, 512, 2048]
detector:
  channels:
    shrink: 4
boosting:
  kind: discrete
  depth: 2
# Badly placed boxes on people are negatives too, which lowered the miss rate on held-out images.
negatives:
  misplaced: 1000
  pool: 12000
