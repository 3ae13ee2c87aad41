"""Carry out a recipe from its data to its record, and read and compare records."""
