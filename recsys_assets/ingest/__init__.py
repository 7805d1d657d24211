"""Raw files into warehouse tables."""
