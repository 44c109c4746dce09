"""PID loops, fixed or scheduled, and their automatic tuning."""
