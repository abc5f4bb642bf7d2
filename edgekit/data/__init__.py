"""Images, tensors and labels as users keep them, and the scene renderer."""
