"""Runs one scenario: run.py MODULE.FUNCTION PORT[,PORT] ADDRESS [ARGUMENT ...]."""

import importlib
import sys

module, function = sys.argv[1].split(".")
getattr(importlib.import_module(module), function)()
