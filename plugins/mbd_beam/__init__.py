"""A beam that slides through a support: a telescopic boom."""
