"""The networks and their losses. Everything here but `config` needs PyTorch."""
