"""The HTTP API and the web console of a live station."""
