"""GenICam camera driver, based on harvesters."""
