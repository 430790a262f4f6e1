"""The jitted stepping loop. It calls FMUs by address, on tables that `engine` fills in."""
