"""Model-labelling: large pretrained networks turn public photographs into labels of whole bodies."""

from .labelling import TeacherSettings, model_labelled, unlabelled_images

__all__ = ["TeacherSettings", "model_labelled", "unlabelled_images"]
