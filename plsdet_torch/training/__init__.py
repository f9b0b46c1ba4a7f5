"""Training detectors from labelled images."""

from .recipe import Recipe
from .recipe_files import load_recipe
from .run import train

__all__ = ["Recipe", "load_recipe", "train"]
