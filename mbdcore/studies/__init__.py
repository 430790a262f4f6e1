"""What users ask for: building, describing, running and reporting on any target."""
