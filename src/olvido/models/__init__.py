"""Language models: local ones with their KV caches, and OpenAI-compatible endpoints."""
