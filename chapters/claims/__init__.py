"""What each chapter asserts: statements, tolerances and controls. The experiments are its own."""
