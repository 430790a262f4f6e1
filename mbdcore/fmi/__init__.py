"""From a model to an FMU."""
