"""The release, which the package's metadata and its outputs state."""

VERSION = "0.4.0"
