# The shipped default model, from public photographs, which are model-labelled and made into scenes like video.
# docs/training.md has the data and the command.
extends: default
validation_share: 0.08
fppi: null
teacher: {enabled: true, whole_weight: 8}
scenes: {count: 3000}
proposer:
  fppi: 20
  positives: {most_people: 12000, random_samples: 3, shift: 0.025, scale: 0.095, min_height: 42, min_visibility: 0.45}
  negatives: {per_round: 16000, misplaced: 4000, pool: 60000, vary: false}
  boosting: {depth: 3}
  cascade: {recall: 0.985, slack: 0.4}
rounds: 56
sampling: {per_person: 5, copies: 2, proposals: 30000, min_height: 50, lenience: 2.5, plain_rounds: 32}
optimiser: {epochs: 3, batch_size: 128, muon: true, learning_rate: 0.008, weight_decay: 0.025}
augmentation: {colour: 0.55, blur: 0.15, noise: 0.1, compression: 0, neighbour: 0, occlusion: 0.1, edge: 0}
detector:
  channels: {overhang: 12, scales_per_octave: 2, oversize: 1.4}
  crop: {width: 64}
  sifter: {size: [56, 40]}
  judge:
    size: [112, 72]
    layers: {widths: [48, 48, 64, 64, 80], strides: [2, 1, 2, 1, 1], hidden: 96}
    widths: true
  edge_bonus: 10
  min_objectness: -1.25
  finalist_overlap: 0.55
  scoring: {edge_margin: 0.2, edge_share: 0.45, edge_power: 4}
  rescore: true
  suppression: {overlap: 0.6}
