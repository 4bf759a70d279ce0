"""The networks and their losses. Everything here but `config` and `grids` needs PyTorch."""
