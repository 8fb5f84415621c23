"""The station as a reader of a door controller, over OSDP."""
