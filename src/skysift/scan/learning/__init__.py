"""A gate for another tool's detector, learnt from that detector's own results while it scans."""
