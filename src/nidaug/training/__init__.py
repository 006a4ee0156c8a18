"""How the models are run: device, precision, seeding and resuming."""
