"""Detection heads, one file per architecture."""
