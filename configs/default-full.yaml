# The shipped default model: public photographs, model-labelled and made into scenes like video.
# docs/training.md has the data and the command.
extends: default
validation_share: 0.08
fppi: null
teacher: {enabled: true}
scenes: {count: 3000}
proposer:
  fppi: 13
  positives: {most_people: 12000, random_samples: 3, min_height: 42, min_visibility: 0.45}
  negatives: {per_round: 16000, misplaced: 4000, pool: 60000, vary: false}
  cascade: {recall: 0.97, slack: 0.25}
rounds: 19
sampling: {per_person: 5, copies: 2, proposals: 30000, min_height: 50}
optimiser: {epochs: 3, batch_size: 128, muon: true, learning_rate: 0.008, weight_decay: 0.04}
augmentation: {colour: 0.55, blur: 0.15, noise: 0.1, compression: 0, neighbour: 0, occlusion: 0.1, edge: 0}
