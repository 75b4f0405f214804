from benchbase.cli.main import main

raise SystemExit(main())
