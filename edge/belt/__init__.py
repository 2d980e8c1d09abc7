"""Finding and following parts on a free belt. docs/free-belt.md tells how."""
