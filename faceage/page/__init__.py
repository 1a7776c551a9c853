"""What every report is made of: blocks, number formats, the figures' style. No torch."""
