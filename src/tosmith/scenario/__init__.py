"""Scenarios of the ML SDK for Vulkan."""
