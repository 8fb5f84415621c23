"""Device drivers: a GenICam camera through harvesters, and the LED ring through pyserial."""
