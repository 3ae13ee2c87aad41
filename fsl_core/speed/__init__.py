"""Ways to take the same training step sooner. None of them changes a method."""
