"""`cached_property`, as Python has it from 3.12 on.

That of 3.11 takes one lock for all instances. Threads that solve different models would wait for
each other, and a child that is forked meanwhile would wait for ever.
"""

import functools
import sys
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value
