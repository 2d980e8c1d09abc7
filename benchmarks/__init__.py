"""Figures for docs/performance.md. Each module is a command."""
