"""The arithmetic: which library runs the network, and in what precision."""
