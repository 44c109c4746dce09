"""The Kalman filter, sensor checks, forecasts and adaptation, for any System."""
