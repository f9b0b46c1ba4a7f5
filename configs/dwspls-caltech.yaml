# The DWSPLS paper's 32×64 detector for Caltech, on LDCF's Caltech settings. No model is shipped,
# and the recipe has been run only on generated data.
rounds: [64, 256, 1024, 4096]
mining_slope: 0.005
detector:
  window: {height: 64, width: 32, person_height: 50, person_width: 20.5}
  channels: {shrink: 2, filters: 4, smooth_image: false, spatial_votes: true}
positives: {min_height: 50, min_visibility: 1.0, most_people: 15000}
negatives: {per_round: 25000, pool: 50000}
selection: {method: dwspls, components: 4, sparsity: 0.25, weigh_trees: true}
boosting: {kind: real, depth: 5}
calibration: {recall: 0.97}
