"""How a method is trained: `step.py` has the step and its loop."""
