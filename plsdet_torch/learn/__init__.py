"""Learning algorithms: tensors in, tensors out, on any device. Nothing here knows of images."""
