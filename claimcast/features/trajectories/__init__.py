"""A lab's course over time, after Schulam and Saria (2015): fitted, filtered and forecast."""
