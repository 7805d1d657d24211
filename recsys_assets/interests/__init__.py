"""The item graph, its clusters, and each user's weight on them."""
