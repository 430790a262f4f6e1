"""System Structure and Parameterization (SSP) 1.0 and 2.0: reading and writing."""
