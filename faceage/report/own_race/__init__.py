"""The page of the own-race-bias experiment."""
