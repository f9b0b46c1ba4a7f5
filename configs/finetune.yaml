# Trains the shipped default model further, on your own data.
extends: default
base: default
validation_share: 0.25
fppi: null
rounds: 3
sampling: {most_samples: 10000, proposals: 8000, frames: 500}
optimiser: {epochs: 4, learning_rate: 0.002, weight_decay: 0}
augmentation: {colour: 0.2, blur: 0.1, noise: 0.05}
