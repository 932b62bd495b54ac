"""Which changes of reward behavior can reveal, and how precisely.

A change is *invisible*, or unidentifiable, if it lies in the null space of the policy's Jacobian.
"""
