"""File output shared by all packages. It needs no torch."""
