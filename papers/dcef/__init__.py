"""Deep cross-entropy fusion of several networks, for ultrasound of lung nodules."""
