"""What the system tests, the guest tests and their scripts share."""
