"""The machine: devices, files, processes, and which code is running."""
