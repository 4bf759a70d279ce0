"""Find oriented objects in huge aerial and satellite images."""
