# A half-size ACF window proposes boxes. A verifier, whose settings are those at the top level,
# corrects and sifts them. The judge, which is the dwspls recipe, searches around what is left.
kind: verified
rounds: [128, 2048]
detector:
  window: {height: 112, width: 64, person_height: 84, person_width: 34.44}
  channels: {shrink: 2, filters: 4}
  suppression: {overlap: 0.65, over: smaller}
  proposer:
    window: {height: 64, width: 32, person_height: 50, person_width: 20.5}
    channels: {shrink: 4, overhang: 4, scales_per_octave: 6}
    suppression: {overlap: 0.5, over: union}
  judge:
    channels: {shrink: 2, filters: 4}
judge:
  rounds: [32, 128, 512, 2048]
  fppi: 2
  positives: {jitter: 1}
  negatives: {per_round: 7000, misplaced: 1500, pool: 20000, min_height: 70, vary: true}
  selection: {method: dwspls}
  boosting: {kind: real, depth: 3}
  calibration: {recall: 0.97}
proposer:
  augment: true
  rounds: [32, 128, 512, 1024]
  fppi: 12
  positives: {random_views: 12, shift: 0.022, scale: 0.04}
  negatives: {per_round: 8000, misplaced: 3000, pool: 30000, vary: true}
  boosting: {kind: real, depth: 3, learning_rate: 0.4, feature_share: 0.125}
  calibration: {recall: 0.99, slack: 0.5}
positives: {random_views: 28}
negatives: {per_round: 16000, misplaced: 4000, pool: 36000, min_height: 50, vary: true}
augmentation:
  colour: 0.4
  blur: 0.2
  noise: 0.05
  compression: 0.03
  neighbour: 0.1
  occlusion: 0.04
  edge: 0.03
selection: {method: dwspls, iterations: 6}
boosting: {kind: real, depth: 4, feature_share: 0.04}
