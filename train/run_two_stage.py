"""Run `lmedr train` as a script, for distributed launchers.

Usage: accelerate launch train/run_two_stage.py [RECIPE] [flags]
"""

import sys
from importlib.metadata import entry_points

if __name__ == "__main__":
    entry_points(group="console_scripts")["lmedr"].load()(["train", *sys.argv[1:]])
