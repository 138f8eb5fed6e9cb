"""What is minimised: families and penalties."""
