"""`python -m sslvnet`."""

from sslvnet.cli.main import main

raise SystemExit(main())
