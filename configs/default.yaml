# A half-size ACF window proposes boxes, and two small networks correct and score them.
# It learns from the given labels alone. The shipped model of this name is made by default-full.
kind: verified
proposer:
  fppi: 25
  rounds: [32, 128, 384, 384]
  positives: {random_samples: 12, shift: 0.022, scale: 0.055}
  negatives: {per_round: 8000, misplaced: 6000, pool: 30000, vary: true}
  boosting: {kind: real, depth: 4, learning_rate: 0.4, feature_share: 0.125}
  cascade: {recall: 0.99, slack: 0.5}
rounds: 12
augmentation:
  colour: 0.7
  blur: 0.2
  noise: 0.2
  compression: 0.02
  neighbour: 0.3
  occlusion: 0.1
  edge: 0.05
