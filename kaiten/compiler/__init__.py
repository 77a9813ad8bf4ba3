"""`kt.compile`: the cache of recordings, the watch that keeps them fresh, and the loop that replays them."""
