"""An episode's risk factors, ranked, and how well the ranking survives resampling."""
