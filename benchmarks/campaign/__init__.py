"""The fault campaign: the line's own loop and protocol in simulated time, judged by where each part really ended."""
