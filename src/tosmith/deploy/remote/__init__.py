"""Boards and phones, reached with the system's own ssh or adb."""
