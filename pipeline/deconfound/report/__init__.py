"""Views of an analysis."""
