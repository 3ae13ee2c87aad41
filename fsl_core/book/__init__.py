"""What the chapters use beside the core: set-up, figures, tables and the papers'
claims.
"""

from .chapter import Chapter

__all__ = ["Chapter"]
