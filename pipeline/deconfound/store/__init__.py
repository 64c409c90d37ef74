"""What a run keeps, on any file system."""
