"""Trains the local reader: `python -m olvido.lab.reader.train`."""
