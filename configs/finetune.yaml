# Trains the shipped default model further, on your own data. Its proposer is kept as it is.
kind: verified
base: default
rounds: 6
sampling: {views: 10, most_views: 20000, proposals: 10000, frames: 1000}
fitting: {passes: 3, learning_rate: 0.003}
augmentation: {colour: 0.8, blur: 0.2, noise: 0.1, neighbour: 0.3, occlusion: 0.1, edge: 0.05}
