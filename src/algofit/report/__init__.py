"""The reports of a fit: the terminal summary and the HTML page."""
