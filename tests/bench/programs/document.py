"""Documents and tokenizes some of the standard library."""

import argparse
import inspect
import pydoc
import tarfile
import tokenize

for module in (argparse, inspect, pydoc, tarfile) * 4:
    pydoc.render_doc(module)
    with open(inspect.getfile(module), "rb") as source:
        list(tokenize.tokenize(source.readline))
