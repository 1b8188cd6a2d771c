"""A turn of a chat whose history is kept by someone else: a proxy's client, or an agent framework."""
