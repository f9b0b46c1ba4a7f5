# DWSPLS feature selection over LDCF's 20,480 features, with weighted trees, for INRIA.
extends: ldcf
selection:
  method: dwspls
  components: 4
  sparsity: 0.25
  weigh_trees: true
  # From here on the settings are for speed, and are not the paper's.
  opening_trees: 48
detector:
  peak_trees: 384
  coarse_to_fine: true
