"""`python -m plsdet_torch` is `plsdet`."""

from .cli import main

raise SystemExit(main())
