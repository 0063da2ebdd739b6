"""A record as JSON Lines, OCSF, CEF or CSV."""
