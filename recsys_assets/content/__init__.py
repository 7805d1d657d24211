"""What item texts say: embeddings and semantic codes."""
