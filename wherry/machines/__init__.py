"""What all providers of machines share: their protocol, markers and reservations."""
