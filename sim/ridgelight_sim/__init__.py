"""Simulated hands, a renderer, and devices that implement the acquisition protocols."""
