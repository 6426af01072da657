"""What suits this model and this image, judged without a label. Knows no single method."""
