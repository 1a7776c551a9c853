"""Which of several matchers ages best, on the comparisons that they share?"""
