"""`--graph`: what a `backward()` goes through, read off the executions."""
