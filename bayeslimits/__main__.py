from bayeslimits.cli import main

raise SystemExit(main())
