"""How a method is trained.

`loop.py` has the step and the loop, and `stage.py` the settings.
"""
