"""The default reader: a small trained model that reads a request beside the conversation."""
