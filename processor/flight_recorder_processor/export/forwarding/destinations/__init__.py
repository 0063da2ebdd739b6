"""One module for each type of destination, and what those that speak HTTP share."""
