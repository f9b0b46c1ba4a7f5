# Trains the shipped default model further, on your own data.
kind: verified
base: default
# Used only if the base's proposer overlooks your people.
proposer:
  fppi: 25
  rounds: [32, 128, 384, 384]
  positives: {random_views: 12, shift: 0.022, scale: 0.055}
  negatives: {per_round: 8000, misplaced: 6000, pool: 30000, vary: true}
  boosting: {kind: real, depth: 4, learning_rate: 0.4, feature_share: 0.125}
  calibration: {recall: 0.99, slack: 0.5}
rounds: 6
sampling: {views: 10, most_views: 20000, proposals: 10000, frames: 1000}
fitting: {passes: 3, learning_rate: 0.003}
augmentation: {colour: 0.8, blur: 0.2, noise: 0.1, neighbour: 0.3, occlusion: 0.1, edge: 0.05}
