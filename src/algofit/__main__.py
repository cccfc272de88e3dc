"""``python -m algofit``."""

from algofit.cli import main

raise SystemExit(main())
