"""The local app of `skysift review`: correct results, teach the model, and estimate the true count."""
