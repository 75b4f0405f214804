"""A stand-in for the parts of milabench that a benchfile.py imports. Only evaluate.py sees it."""


class NotCarriedOver(Exception):
    """The benchfile relies on something of milabench's that benchbase does not have."""
