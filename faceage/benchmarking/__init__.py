"""Does a matcher reach its published accuracy on a pair list?"""
