import sys

from t2t_guard.cli import main

sys.exit(main())
