"""What the mathematics stands on: linear algebra, devices, compilation and checks of input."""
