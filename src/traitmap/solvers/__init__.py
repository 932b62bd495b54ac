"""Every Bellman recursion.

`solver` plans for many users at once, with the batched `kernels`. The other recursions serve one
user, on sparse matrices: `policy_evaluation`, `value_iteration` and `differentiable`.
"""
