"""Serial driver for the LED ring's firmware."""
