"""The two store contracts, their back ends, and the rule that places a blob."""
