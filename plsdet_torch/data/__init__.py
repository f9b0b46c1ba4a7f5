"""Reading images, video and labels, and writing results."""
