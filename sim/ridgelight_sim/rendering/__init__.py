"""Rasterization, shading and sensor simulation of height fields."""
