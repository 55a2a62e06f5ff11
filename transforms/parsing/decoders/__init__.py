"""From payloads to flat columns."""
