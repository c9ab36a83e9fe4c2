"""Statistics on labels and scores. No torch."""
