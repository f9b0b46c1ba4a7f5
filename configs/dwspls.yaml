# DWSPLS feature selection over LDCF's 20,480 features, with weighted trees, for INRIA.
rounds: [32, 128, 512, 2048]
detector:
  channels:
    shrink: 2
    filters: 4
positives:
  jitter: 1
selection:
  method: dwspls
  components: 4
  sparsity: 0.25
  weigh_trees: true
boosting:
  kind: real
  depth: 3
calibration:
  recall: 0.97
