"""`python -m fsl_core` is the `fsl` command."""

from .cli import main

raise SystemExit(main())
