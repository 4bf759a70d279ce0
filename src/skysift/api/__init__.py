"""The public functions. Import them from `skysift` itself."""
