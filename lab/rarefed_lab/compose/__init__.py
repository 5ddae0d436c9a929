"""What docker-compose.yml runs beside the daemons: the one-shot setup, and the demo's operator."""
