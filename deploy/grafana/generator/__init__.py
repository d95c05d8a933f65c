"""The parts of generate-dashboard."""
