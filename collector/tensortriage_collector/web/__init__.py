"""The collector on the network: the server, its routes, their bodies and their keys."""
