"""What graders decide."""
