"""The two papers' claims, put to the test. docs/claims.md has the results."""
