# The DWSPLS paper's 32×64 detector for Caltech, on LDCF's Caltech settings. No model is shipped,
# and the recipe has been run only on generated data.
extends: dwspls
rounds: [64, 256, 1024, 4096]
mining_slope: 0.005
detector:
  window: {height: 64, width: 32, person_height: 50, person_width: 20.5}
  channels: {smooth_image: false, spatial_votes: true}
positives: {jitter: 0, min_height: 50, min_visibility: 1.0, most_people: 15000}
negatives: {per_round: 25000, misplaced: 0, pool: 50000, min_height: null, vary: false}
boosting: {depth: 5}
