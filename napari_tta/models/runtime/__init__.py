"""Running a network on a device, with any weights and with any of its layers overridden."""
