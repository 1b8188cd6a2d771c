"""Fitting what recall ships with: the weights of its signals, its floor and its sorters."""
