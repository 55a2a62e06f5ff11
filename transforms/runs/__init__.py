"""How a run is planned, resumed, proved and committed."""
