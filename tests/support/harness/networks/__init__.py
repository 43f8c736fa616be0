"""Well-known networks, in the ops that Paddle's model libraries export them with.

Each class has its usual sizes as defaults, `inputs` as its library declares them, and `feed`, which
makes seeded inputs of a given size.
"""
