"""`olvido serve`: REST, an OpenAI-compatible proxy and a web console, as thin layers over `Memory`."""
