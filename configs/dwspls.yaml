# DWSPLS feature selection over LDCF's 20,480 features, with weighted trees, for INRIA.
extends: ldcf
selection:
  method: dwspls
  components: 4
  sparsity: 0.25
  weigh_trees: true
