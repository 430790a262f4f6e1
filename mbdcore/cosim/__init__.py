"""The co-simulation master. It knows only FMUs."""
