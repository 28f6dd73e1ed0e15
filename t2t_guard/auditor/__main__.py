import sys

from t2t_guard.auditor.cli import main

sys.exit(main())
