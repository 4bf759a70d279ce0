"""Pictures, charts and the HTML report of results."""
