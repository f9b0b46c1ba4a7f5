# Trains the shipped default model further, on your own data. Its proposer is kept as it is.
kind: verified
base: default
rounds: 4
sampling: {views: 10, most_views: 20000, proposals: 15000, frames: 1000}
fitting: {passes: 1, learning_rate: 0.001}
augmentation: {colour: 0.5, blur: 0.1, noise: 0.1, neighbour: 0.1, occlusion: 0.05, edge: 0.05}
